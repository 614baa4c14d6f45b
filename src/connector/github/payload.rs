//! A webhook's payload, which is also the form in which the poller stores what it finds.
//!
//! These are not octocrab's models, which refuse a whole payload for one odd field that Postroom never reads.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde::de::IgnoredAny;
use url::Url;

use super::fix;
use crate::domain::message::{Contact, Defect, EventType, Message, PullRequest, Unreadable, Voice};
use crate::domain::pull::{CHECKS_FAILED, REVIEW_STALE, ReviewVerdict};
use crate::domain::text;

const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_SUBJECT_CHARS: usize = 300;
const MAX_NAME_CHARS: usize = 140;
const MAX_LINK_BYTES: usize = 500;

#[derive(Deserialize)]
pub struct Payload {
    pub action: String,
    number: Option<u64>,
    repository: Option<Repository>,
    sender: Option<User>,
    pull_request: Option<Post>,
    issue: Option<Post>,
    review: Option<Post>,
    comment: Option<Post>,
    thread: Option<IgnoredAny>,
    changes: Option<Changes>,
    label: Option<Label>,
    requested_reviewer: Option<User>,
    requested_team: Option<Team>,
}

/// A pull request, a review or a comment.
#[derive(Deserialize)]
pub struct Post {
    pub id: Option<u64>,
    pub number: Option<u64>,
    pub title: Option<String>,
    pub body: Option<String>,
    user: Option<User>,
    author_association: Option<String>,
    html_url: Option<String>,
    pub state: Option<String>,
    merged: Option<bool>,
    pub created_at: Option<DateTime<Utc>>,
    pub updated_at: Option<DateTime<Utc>>,
    pub submitted_at: Option<DateTime<Utc>>,
    pub closed_at: Option<DateTime<Utc>>,
    merged_at: Option<DateTime<Utc>>,
    pub pull_request_review_id: Option<u64>,
    /// An issue has this when it is a pull request.
    pull_request: Option<IgnoredAny>,
    pub draft: Option<bool>,
    pub head: Option<Branch>,
    base: Option<Branch>,
    /// An account that was deleted is null.
    pub requested_reviewers: Option<Vec<Option<User>>>,
    pub requested_teams: Option<Vec<Team>>,
}

#[derive(Deserialize)]
pub struct Branch {
    pub sha: Option<String>,
    /// Null once a fork has been deleted.
    repo: Option<Origin>,
}

#[derive(Deserialize)]
struct Origin {
    id: Option<u64>,
    full_name: Option<String>,
    private: Option<bool>,
}

#[derive(Deserialize)]
struct Repository {
    full_name: String,
}

#[derive(Deserialize)]
pub struct User {
    pub login: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Deserialize)]
pub struct Team {
    pub slug: Option<String>,
}

#[derive(Deserialize)]
struct Label {
    name: Option<String>,
}

#[derive(Deserialize)]
struct Changes {
    title: Option<IgnoredAny>,
    body: Option<IgnoredAny>,
}

/// What a payload is about. Its shape tells, since the event's name is neither signed nor stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Topic {
    Pull,
    Review,
    ReviewComment,
    ReviewThread,
    Comment,
}

/// A payload that has all that a message needs.
pub struct Update<'a> {
    pub payload: &'a Payload,
    pub topic: Topic,
    pub repository: &'a str,
    pub number: u64,
    pub pull: &'a Post,
    /// The review or comment, or else the pull request.
    pub post: &'a Post,
}

impl Payload {
    pub fn parse(raw: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(raw)
    }

    pub fn is_about_an_issue(&self) -> bool {
        self.pull_request.is_none() && self.issue.as_ref().is_some_and(|issue| issue.pull_request.is_none())
    }

    pub fn update(&self) -> Option<Update<'_>> {
        let pull = self.pull_request.as_ref().or(self.issue.as_ref())?;
        let (topic, post) = match (&self.comment, &self.review) {
            (Some(comment), _) if self.pull_request.is_some() => (Topic::ReviewComment, comment),
            (Some(comment), _) => (Topic::Comment, comment),
            (None, Some(review)) => (Topic::Review, review),
            (None, None) if self.thread.is_some() => (Topic::ReviewThread, pull),
            (None, None) => (Topic::Pull, pull),
        };
        let (repository, number) = (&self.repository.as_ref()?.full_name, pull.number.or(self.number)?);
        Some(Update { payload: self, topic, repository, number, pull, post })
    }
}

impl Post {
    pub fn login(&self) -> Option<&str> {
        self.user.as_ref()?.login.as_deref()
    }

    /// GitHub shows a member whose membership is private as an outsider, so a no here proves nothing.
    pub fn is_by_a_member(&self) -> bool {
        matches!(self.author_association.as_deref(), Some("OWNER" | "MEMBER" | "COLLABORATOR"))
    }

    /// The repository that holds a pull request's branch, unless that is a fork.
    fn own_repository(&self) -> Option<&Origin> {
        let [head, base] = [&self.head, &self.base].map(|branch| branch.as_ref()?.repo.as_ref());
        let (head, base) = head.zip(base)?;
        let is_same = head.id == base.id && head.full_name == base.full_name;
        ((head.id.is_some() || head.full_name.is_some()) && is_same).then_some(head)
    }

    pub fn is_from_its_own_repository(&self) -> bool {
        self.own_repository().is_some()
    }

    /// Only this shows that its author is no stranger. Anybody can propose a public repository's existing branches,
    /// and the payload does not say who pushed them.
    pub fn is_from_a_private_branch(&self) -> bool {
        self.own_repository().is_some_and(|repository| repository.private == Some(true))
    }

    pub fn is_merged(&self) -> bool {
        self.merged == Some(true) || self.merged_at.is_some()
    }

    pub fn link(&self) -> Option<Url> {
        let text = self.html_url.as_deref().filter(|text| text.len() <= MAX_LINK_BYTES)?;
        Url::parse(text).ok().filter(|url| matches!(url.scheme(), "https" | "http"))
    }
}

impl Update<'_> {
    /// Names the pull request among those of every server.
    pub fn thread(&self) -> String {
        let link = self.pull.link();
        let host = link.as_ref().and_then(Url::host_str).unwrap_or("github.com");
        format!("{host}/{}#{}", self.repository.to_lowercase(), self.number)
    }

    /// The person or team whose review is requested.
    pub fn reviewer(&self) -> Option<&str> {
        let Payload { requested_reviewer: person, requested_team: team, .. } = self.payload;
        person.as_ref().and_then(|person| person.login.as_deref()).or_else(|| team.as_ref()?.slug.as_deref())
    }

    /// When it happened.
    pub fn time(&self) -> Option<DateTime<Utc>> {
        let own = match (self.topic, self.payload.action.as_str()) {
            (Topic::Pull, "opened") => self.post.created_at,
            (Topic::Pull, "closed") => self.post.closed_at,
            (Topic::Review, "submitted") => self.post.submitted_at,
            _ => None,
        };
        own.or(self.post.updated_at).or(self.post.created_at).or(self.pull.updated_at)
    }

    /// Whether this brings words, and does not just carry the old ones along.
    fn has_new_text(&self) -> bool {
        match self.payload.action.as_str() {
            "opened" | "created" | "submitted" => true,
            "edited" => self.payload.changes.as_ref().is_none_or(|to| to.title.is_some() || to.body.is_some()),
            _ => false,
        }
    }

    /// Whoever wrote the new text, or else caused the event.
    fn author(&self) -> Option<&User> {
        let (writer, sender) = (self.post.user.as_ref(), self.payload.sender.as_ref());
        if self.has_new_text() { writer.or(sender) } else { sender.or(writer) }
    }

    fn voice(&self) -> Voice {
        let (author, post, pull) = (self.author(), self.post, self.pull);
        let wrote = |post: &Post| post.login().is_some() && post.login() == author.and_then(|it| it.login.as_deref());
        if author.is_some_and(|user| user.kind.as_deref() == Some("Bot")) {
            Voice::Bot
        } else if wrote(post) && post.is_by_a_member() || wrote(pull) && pull.is_from_a_private_branch() {
            Voice::Staff
        } else {
            Voice::Outsider
        }
    }

    fn is_shop_talk(&self) -> bool {
        let title = self.post.title.as_deref().or((self.topic == Topic::Pull).then_some(""));
        self.voice() != Voice::Outsider
            || !self.has_new_text()
            || !matches!(self.topic, Topic::Pull | Topic::Comment)
            || fix::is_described(title, self.post.body.as_deref().unwrap_or_default())
    }

    /// A review's action is its verdict, if it has one.
    fn action(&self) -> &str {
        match (self.topic, self.payload.action.as_str(), self.verdict()) {
            (Topic::Review, "submitted", Some(ReviewVerdict::Approved)) => "approved",
            (Topic::Review, "submitted", Some(ReviewVerdict::ChangesRequested)) => "changes_requested",
            (_, action, _) => action,
        }
    }

    /// Such as "merged" or "review approved".
    fn event_name(&self) -> String {
        let action = self.payload.action.as_str();
        let label = self.payload.label.as_ref().and_then(|label| label.name.as_deref());
        let words = |word: &str| word.to_lowercase().replace('_', " ");
        match (self.topic, action) {
            (Topic::Pull, "closed") if self.pull.is_merged() => "merged".into(),
            (Topic::Pull, CHECKS_FAILED) => "checks failed".into(),
            (Topic::Pull, REVIEW_STALE) => format!("still waits for {}", self.reviewer().unwrap_or_default()),
            (Topic::Pull, "synchronize") => "new commits".into(),
            (Topic::Pull, _) => match (self.reviewer(), label) {
                (Some(reviewer), _) => format!("{} from {reviewer}", words(action)),
                (None, Some(label)) => format!("{} {label}", words(action)),
                (None, None) => words(action),
            },
            (Topic::Review, "submitted") => format!("review {}", words(self.post.state.as_deref().unwrap_or(action))),
            (Topic::Review, _) => format!("review {}", words(action)),
            (Topic::ReviewThread, _) => format!("review thread {}", words(action)),
            (Topic::ReviewComment, "created") => "review comment".into(),
            (Topic::ReviewComment, _) => format!("review comment {}", words(action)),
            (Topic::Comment, "created") => "comment".into(),
            (Topic::Comment, _) => format!("comment {}", words(action)),
        }
    }
}

/// A login, or the name of a repository, team or check.
pub fn name(name: &str) -> String {
    text::one_line(name, MAX_NAME_CHARS)
}

pub fn normalise(raw: &[u8]) -> Result<Message, Unreadable> {
    let malformed = |why: &str| Unreadable {
        defect: Defect::Malformed,
        text: format!("it is not a pull-request event: {}", text::one_line(why, MAX_SUBJECT_CHARS)),
    };
    let payload = Payload::parse(raw).map_err(|e| malformed(&e.to_string()))?;
    let update = payload.update().ok_or_else(|| malformed("it names no repository and pull request"))?;
    let Update { number, pull, post, .. } = update;

    let (repository, title) = (name(update.repository), pull.title.as_deref().unwrap_or_default());
    let login = update.author().and_then(|user| user.login.as_deref());
    Ok(Message {
        from: login.map(|login| Contact { name: None, address: format!("github:{}", name(login)) }),
        subject: text::one_line(
            &format!("{repository}#{number} {}: {title}", name(&update.event_name())),
            MAX_SUBJECT_CHARS,
        ),
        date: update.time().map(|time| time.fixed_offset()),
        thread: Some(update.thread()),
        link: post.link().or_else(|| pull.link()).map(String::from),
        pull_request: Some(PullRequest {
            repository,
            number,
            action: name(update.action()),
            reviewer: if update.topic == Topic::Review { post.login() } else { update.reviewer() }.map(name),
            shop_talk: update.is_shop_talk(),
            voice: update.voice(),
            is_remark: update.topic != Topic::Pull && matches!(payload.action.as_str(), "created" | "submitted"),
            closed_at: pull.closed_at.filter(|_| pull.state.as_deref() != Some("open")),
        }),
        ..Message::new(EventType::GithubPrUpdate, text::cut(post.body.as_deref().unwrap_or_default(), MAX_TEXT_BYTES))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn post(login: &str, association: &str) -> Value {
        json!({
            "number": 7, "title": "Totals", "body": format!("by {login}"), "author_association": association,
            "user": { "login": login, "type": if login.ends_with("[bot]") { "Bot" } else { "User" } },
            "html_url": format!("https://git.example.com/acme/shop/pull/7#{association}"), "pull_request": {},
        })
    }

    fn message(action: &str, mut payload: Value) -> Message {
        payload["action"] = json!(action);
        payload["repository"] = json!({ "full_name": "Acme/shop" });
        payload["sender"] = json!({ "login": "kim" });
        normalise(payload.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn only_an_outsiders_new_words_outside_a_review_are_not_shop_talk() {
        let (outsider, member, bot) = (post("ada", "NONE"), post("kim", "MEMBER"), post("ci[bot]", "NONE"));
        let from = |repository: &str, private: bool| {
            let mut pull = outsider.clone();
            pull["head"] = json!({ "repo": { "full_name": repository, "private": private } });
            pull["base"] = json!({ "repo": { "full_name": "Acme/shop" } });
            pull
        };
        for (action, payload, shop_talk) in [
            ("opened", json!({ "pull_request": outsider }), false),
            ("edited", json!({ "pull_request": outsider, "changes": { "body": { "from": "" } } }), false),
            ("created", json!({ "issue": member, "comment": outsider }), false),
            ("edited", json!({ "pull_request": outsider, "changes": { "base": {} } }), true),
            ("labeled", json!({ "pull_request": outsider }), true),
            ("opened", json!({ "pull_request": from("Acme/shop", true) }), true),
            ("opened", json!({ "pull_request": from("Acme/shop", false) }), false),
            ("opened", json!({ "pull_request": from("ada/shop", false) }), false),
            ("synchronize", json!({ "pull_request": outsider }), true),
            ("opened", json!({ "pull_request": member }), true),
            ("deleted", json!({ "issue": member, "comment": outsider }), true),
            ("created", json!({ "issue": outsider, "comment": member }), true),
            ("created", json!({ "issue": outsider, "comment": bot }), true),
            ("created", json!({ "pull_request": outsider, "comment": outsider }), true),
            ("submitted", json!({ "pull_request": outsider, "review": outsider }), true),
        ] {
            let found = message(action, payload.clone()).pull_request.unwrap();
            assert_eq!(found.shop_talk, shop_talk, "{action} {payload}");
            assert_eq!((found.repository.as_str(), found.number, found.action.as_str()), ("Acme/shop", 7, action));
        }
    }

    #[test]
    fn a_comment_has_its_own_author_text_and_link_and_its_pull_requests_thread() {
        let comment = message("created", json!({ "issue": post("kim", "MEMBER"), "comment": post("ada", "NONE") }));
        assert_eq!(comment.from.unwrap().address, "github:ada");
        assert_eq!(comment.text, "by ada");
        assert_eq!(comment.link.unwrap(), "https://git.example.com/acme/shop/pull/7#NONE");
        assert_eq!(comment.thread, message("opened", json!({ "pull_request": post("kim", "MEMBER") })).thread);
    }

    #[test]
    fn a_link_that_is_no_web_address_is_dropped() {
        let pull = json!({ "number": 7, "html_url": "javascript:void(0)" });
        assert_eq!(message("opened", json!({ "pull_request": pull })).link, None);
    }
}
