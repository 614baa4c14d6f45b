# One daemon on SQLite. Put postroom.toml, and its secrets as .env, beside this file.
# After a change to either, run `docker compose up -d --force-recreate`: a reload may still see the old file.
services:
  postroom:
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    stop_grace_period: 1m
    env_file: [{path: .env, required: false}]
    ports: ["127.0.0.1:8000:8000"]
    volumes:
      - ./postroom.toml:/etc/postroom/postroom.toml:ro
      - data:/var/lib/postroom
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
