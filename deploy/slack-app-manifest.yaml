# A Slack app for Postroom, set up for Socket Mode. docs/slack.md has the steps.
# For the Events API, set socket_mode_enabled to false and fill in both request_url lines.
display_information:
  name: Postroom
  description: Escalates complaints and passes on messages
features:
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  bot_user:
    display_name: Postroom
oauth_config:
  scopes:
    bot:
      - chat:write # notifications and replies
      - channels:history # public channels that the bot is in
      - im:history # direct messages to the bot
      # - groups:history # private channels that the bot is in
      # - channels:read # lets the preflight check the channel for notifications
settings:
  socket_mode_enabled: true
  token_rotation_enabled: false
  org_deploy_enabled: false
  event_subscriptions:
    # request_url: https://postroom.example.com/hooks/slack
    bot_events:
      - message.channels
      - message.im
      # - message.groups
  interactivity:
    is_enabled: true
    # request_url: https://postroom.example.com/hooks/slack
