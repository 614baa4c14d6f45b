//! How mail programs, and people, mark what is quoted or forwarded. The tables are in lower case, split at `|`.

use crate::domain::message::Contact;
use crate::domain::text::{cut, entries_like};
use crate::mail::REPLY_PREFIXES;

const FORWARD_PREFIXES: &str = "fw|fwd|wg|tr|rv|i|enc|doorst|vb|pd|转发|轉寄|転送|전달";

const QUOTE_RULES: &str = "original message|reply message|ursprüngliche nachricht|original-nachricht|originalnachricht|\
    original nachricht|message d'origine|message original|mail original|mensaje original|messaggio originale|\
    mensagem original|oorspronkelijk bericht|origineel bericht|oprindelig meddelelse|opprinnelig melding|\
    ursprungligt meddelande|oryginalna wiadomość|исходное сообщение|原始邮件|原始郵件|原邮件|回复的原邮件|元のメッセージ|원본 메시지";
const FORWARD_RULES: &str = "forwarded message|forwarded by|begin forwarded message|weitergeleitete nachricht|\
    anfang der weitergeleiteten nachricht|message transféré|début du message réexpédié|début du message transféré|\
    mensaje reenviado|inicio del mensaje reenviado|messaggio inoltrato|inizio messaggio inoltrato|\
    mensagem encaminhada|mensagem reencaminhada|início da mensagem encaminhada|início da mensagem reencaminhada|\
    doorgestuurd bericht|begin doorgestuurd bericht|转发的邮件|转发邮件|下面是被转发的邮件|轉寄的郵件|転送メッセージ|転送されたメッセージ";
const ANSWER_ABOVE: &str = "above this line|oberhalb dieser|über dieser zeile|über dieser linie|\
    au-dessus de cette ligne|encima de esta línea|sopra questa|acima desta linha|boven deze|此行上方|この行より上";

const FROM: &str =
    "from|von|de|da|van|fra|från|od|от|lähettäjä|kimden|feladó|发件人|寄件者|寄件人|差出人|送信者|보낸 사람";
const DATE: &str = "sent|date|gesendet|datum|envoyé|envoyé le|enviado|enviado el|enviada|enviada em|enviado em|fecha|\
    data|inviato|verzonden|sendt|dato|skickat|wysłano|odesláno|отправлено|дата|lähetetty|gönderildi|elküldve|\
    发送时间|发送日期|日期|时间|寄件日期|傳送時間|送信日時|日時|日付|보낸 날짜";
const TO: &str =
    "to|an|à|a|pour|para|aan|til|till|do|komu|кому|vastaanottaja|kime|címzett|收件人|收件者|宛先|받는 사람";
const SUBJECT: &str = "subject|betreff|objet|sujet|asunto|oggetto|assunto|onderwerp|emne|ämne|temat|předmět|тема|aihe|\
    konu|tárgy|主题|主旨|主題|件名|제목";
const OTHER_FIELDS: &str = "cc|bcc|kopie|copie|copie à|copia|kopi|kopia|reply-to|antwort an|répondre à|responder a|\
    importance|wichtigkeit|attachments|抄送|副本";

const WROTE: &str = "wrote|writes|schrieb|a écrit|escribió|ha scritto|escreveu|schreef|geschreven|skrev|napisał|\
    kirjoitti|написал|写道|寫道|書きました|のメール|작성";
/// The first word of an attribution that is long enough to be wrapped.
const ON: &str = "on|am|le|el|il|em|op|den";

const DEVICES: &str = "sent from|sent with|get outlook for|von meinem|gesendet von|gesendet mit|envoyé de|envoyé depuis|\
    enviado desde|enviado do|enviado de|inviato da|verstuurd vanaf|verzonden vanaf|发自我的|从我的|iphoneから送信|ipadから送信";

const ANSWERS: &str = "answer|comment|repl|response|remark|notes|antwort|anmerkung|kommentar|réponse|remarque|respuesta|\
    comentario|rispost|resposta|comentário|antwoord|opmerking|reactie|回复|答复|回答|コメント";
const INSIDE: &str = "below|inline|in-line|in red|in blue|in green|in bold|in caps|unten|im text|in rot|ci-dessous|\
    dans le texte|en rouge|abajo|entre líneas|en rojo|sotto|nel testo|in rosso|abaixo|em vermelho|hieronder|in het rood|\
    见下|如下|下文|红色|インライン|下記|赤字";

/// No mark is longer, and a longer line is not worth turning into lower case.
const MAX_MARK_BYTES: usize = 300;
const MAX_LABEL_BYTES: usize = 30;
const MAX_HEADER_LINES: usize = 20;

fn lists(table: &str, word: &str) -> bool {
    entries_like(table, word).any(|entry| entry == word)
}

fn has(text: &str, table: &str) -> bool {
    table.split('|').any(|entry| text.contains(entry))
}

fn starts(text: &str, table: &str) -> bool {
    entries_like(table, text).any(|entry| text.starts_with(entry))
}

/// What a subject's prefix says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Title {
    Reply,
    Forward,
}

impl Title {
    pub fn of(subject: &str) -> Option<Self> {
        Some(Self::split(subject)?.0)
    }

    fn split(subject: &str) -> Option<(Self, &str)> {
        let (word, rest) = untagged(subject).split_once([':', '：'])?;
        // Some programs count, as in "Re[2]:".
        let word = word.trim_end_matches(|c: char| c.is_ascii_digit() || "[]() ".contains(c)).to_lowercase();
        let reply = REPLY_PREFIXES.contains(&word.as_str()).then_some(Self::Reply);
        Some((reply.or(lists(FORWARD_PREFIXES, &word).then_some(Self::Forward))?, rest))
    }
}

/// The subject past any `[tag]` of a list or a gateway.
fn untagged(mut subject: &str) -> &str {
    while let Some((_, rest)) = subject.trim_start().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        subject = rest;
    }
    subject.trim()
}

/// The subject without its prefixes and tags.
pub fn topic(mut subject: &str) -> &str {
    while let Some((_, rest)) = Title::split(subject) {
        subject = rest;
    }
    untagged(subject)
}

pub fn unquoted(line: &str) -> Option<&str> {
    line.strip_prefix('>').map(str::trim_start)
}

/// A line that has no words, such as the one that Outlook draws above a quotation.
pub fn is_ruled(line: &str) -> bool {
    line.chars().all(|c| "-_=* ".contains(c))
}

/// Such as "Sent from my phone".
pub fn names_a_device(line: &str) -> bool {
    line.chars().count() < 60 && starts(&line.to_lowercase(), DEVICES)
}

/// A line that announces what stands below it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    Quotation,
    Forward,
    AnswerAbove,
}

impl Rule {
    pub fn of(line: &str) -> Option<Self> {
        let is_drawn = line.starts_with("--") || line.starts_with(['#', '=', '_', '—']);
        if line.len() > MAX_MARK_BYTES || !is_drawn && !line.ends_with([':', '：']) {
            return None;
        }
        let words = line.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase().replace('’', "'");
        let is = |table| if is_drawn { starts(&words, table) } else { lists(table, &words) };
        if is(FORWARD_RULES) {
            Some(Self::Forward)
        } else if is_drawn && is(QUOTE_RULES) {
            Some(Self::Quotation)
        } else {
            (is_drawn && has(&words, ANSWER_ABOVE)).then_some(Self::AnswerAbove)
        }
    }
}

/// The "From:", "Sent:", "To:" and "Subject:" lines above an earlier mail.
#[derive(Default)]
pub struct HeaderBlock<'a> {
    pub from: &'a str,
    pub subject: &'a str,
    /// How many lines it takes.
    pub lines: usize,
    /// It has all four of those fields.
    pub is_complete: bool,
}

impl<'a> HeaderBlock<'a> {
    pub fn at(lines: &[&'a str]) -> Option<Self> {
        const TABLES: [&str; 5] = [FROM, DATE, TO, SUBJECT, OTHER_FIELDS];
        let field = |line: &'a str| {
            let colon = cut(line, MAX_LABEL_BYTES).find([':', '：'])?;
            let (label, value) = line.split_at(colon);
            // Bold type becomes asterisks in plain text.
            let label = label.trim_matches(|c: char| c == '*' || c.is_whitespace()).to_lowercase();
            let kind = TABLES.iter().position(|table| lists(table, &label))?;
            Some((kind, value.trim_start_matches([':', '：', '*']).trim()))
        };
        field(lines.first()?)?;
        let (mut values, mut length) = ([None; TABLES.len()], 0);
        for (at, line) in lines.iter().enumerate().take(MAX_HEADER_LINES) {
            match field(line).and_then(|(kind, value)| Some((values.get_mut(kind)?, value, kind))) {
                Some((Some(_), _, kind)) if kind < TABLES.len() - 1 => break,
                Some((slot, value, _)) => (*slot, length) = (Some(value), at + 1),
                // A long list of recipients is wrapped.
                None if line.contains(['@', ';']) => {}
                None => break,
            }
        }
        let [from, date, to, subject, _] = values;
        date.or(to)?;
        let is_complete = date.and(to).and(subject).is_some();
        Some(Self { from: from?, subject: subject.unwrap_or_default(), lines: length, is_complete })
    }
}

/// The person in a quoted "From:", which Outlook writes as `Kim [mailto:kim@example.org]`.
pub fn contact(value: &str) -> Option<Contact> {
    let is_edge = |c: char| c.is_whitespace() || c.is_control() || "<>[]()\"',;:".contains(c);
    let address = value.split(is_edge).find(|word| word.contains('@') && word.len() <= 254)?;
    let name = value.split(['<', '[', '(']).next().unwrap_or_default().trim_matches(is_edge);
    let name = (!name.is_empty() && !name.contains('@')).then(|| crate::domain::text::one_line(name, 200));
    Some(Contact { name, address: address.to_owned() })
}

/// A line such as "On 4 March 2027 at 09:00, Kim wrote:".
pub struct Attribution {
    /// It has a time of day, so a program wrote it.
    pub is_dated: bool,
}

/// The attribution that `lines` start with, and the lines after it.
pub fn attribution<'a, 'b>(lines: &'b [&'a str]) -> Option<(Attribution, &'b [&'a str])> {
    let read = |length: usize| {
        let (own, rest) = lines.split_at_checked(length)?;
        own.last().filter(|last| last.ends_with([':', '：']) && last.len() <= MAX_MARK_BYTES)?;
        let line = cut(&own.join(" "), 2 * MAX_MARK_BYTES).to_lowercase();
        let words = line.trim_end_matches([':', '：']).trim_end();
        let is_dated = words.as_bytes().windows(3).any(|run| matches!(run, [b'0'..=b'9', b':', b'0'..=b'9']));
        let has_year = words.as_bytes().windows(4).any(|run| run.iter().all(u8::is_ascii_digit));
        let opens = words.split(' ').next().is_some_and(|first| lists(ON, first));
        let ends_in_verb = WROTE.split('|').any(|verb| words.ends_with(verb));
        // Gmail has no verb in some languages.
        let is_stamp = (is_dated || opens && has_year) && has(words, WROTE) || is_dated && words.ends_with('>');
        let is_whole = length == 1
            || opens
                && own.first().is_some_and(|first| {
                    first.contains(|c: char| c.is_ascii_digit()) && !first.ends_with(['.', '?', '!'])
                });
        (is_whole && (ends_in_verb || is_stamp)).then_some((Attribution { is_dated }, rest))
    };
    let second_is_whole =
        || lines.get(1).and_then(|line| line.split(' ').next()).is_some_and(|first| lists(ON, &first.to_lowercase()));
    read(1).or_else(|| read(2).filter(|_| !second_is_whole()))
}

/// Lotus Notes heads a quotation with a line that ends as in `03/06/2001 07:15 PM`.
pub fn is_notes_stamp(lines: &[&str]) -> bool {
    let [line, next, ..] = lines else { return false };
    let mut words = line.split_whitespace().rev();
    matches!(words.next(), Some("AM" | "PM"))
        && words.nth(1).is_some_and(|date| date.matches('/').count() == 2)
        && starts(next, "To:|Sent by:|Please respond to")
}

/// Whether one of the first lines says something like "my answers are below".
pub fn announces_answers(lines: &[&str]) -> bool {
    lines.iter().take(4).filter(|line| line.len() <= MAX_MARK_BYTES).any(|line| {
        // "Thank you for your answer below" and "the replacement" announce nothing.
        let line = line.to_lowercase().replace("replac", "");
        let is_about_theirs = has(&line, "your |ihre |deine |votre |vos |su respuesta|sua |uw |您的|你的");
        has(&line, ANSWERS) && has(&line, INSIDE) && (!is_about_theirs || has(&line, "my |meine |mes |mis |mijn "))
            || lists(
                "see below|see inline|siehe unten|voir ci-dessous|ver abajo|vedi sotto|zie hieronder",
                line.trim_matches(|c: char| !c.is_alphabetic()),
            )
    })
}

/// The words after a tag such as `[KL]`, with which the sender marks their own lines in a quotation. The tag must be
/// the sender's initials or first name, unless they have `announced` such answers.
pub fn tagged_answer<'a>(line: &'a str, name: &str, announced: bool) -> Option<&'a str> {
    let initials: String = name.split_whitespace().filter_map(|word| word.chars().next()).collect();
    let is_sender = |tag: &str| tag.len() > 1 && (tag == initials || name.split_whitespace().next() == Some(tag));
    let is_initials = |tag: &str| (2..=3).contains(&tag.len()) && tag.bytes().all(|byte| byte.is_ascii_uppercase());
    let bracketed = line.split_once('[').and_then(|(_, rest)| rest.split_once(']'));
    let bracketed = bracketed.filter(|(tag, _)| is_sender(tag) || announced && is_initials(tag));
    // "Kim:" may also be how the quoted mail greeted the sender.
    let leading = || line.split_once([':', '>']).filter(|(tag, _)| announced && is_sender(tag));
    let arrow = || ["->", "=>", "→"].iter().find_map(|arrow| line.strip_prefix(arrow)).filter(|_| announced);
    bracketed.or_else(leading).map(|(_, words)| words).or_else(arrow).map(str::trim).filter(|words| !words.is_empty())
}
