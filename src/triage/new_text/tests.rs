use super::*;

const OLD: &str = "The lamp came in pieces, and I want my money back.";

fn read(headers: &str, body: &str) -> NewText {
    let raw = format!("From: Kim Lowe <kim@example.org>\n{headers}\nContent-Type: text/plain; charset=utf-8\n\n{body}");
    NewText::of(&crate::mail::parse(raw.as_bytes()).unwrap())
}

fn reply(body: &str) -> String {
    read("Subject: Re: Lamp", body).body.trim().to_owned()
}

#[test]
fn a_quotation_is_cut_at_its_head_in_any_language() {
    for head in [
        "Von: Sam <sam@example.com>\nGesendet: Montag, 1. März 2027 09:00\nAn: Kim\nBetreff: Lamp",
        "De : Sam\nEnvoyé : lundi 1 mars 2027 09:00\nÀ : Kim\nObjet : Lamp",
        "*De:* Sam\n*Enviado el:* lunes\n*Para:* Kim\n*Asunto:* Lamp",
        "差出人: Sam\n送信日時: 2027年3月1日 9:00\n宛先: Kim\n件名: Lamp",
        "发件人：Sam\n发送时间：2027年3月1日\n收件人：Kim\n主题：Lamp",
        "-----Messaggio originale-----",
        "Am 01.03.2027 um 09:00 schrieb Sam <sam@example.com>:",
        "Le lun. 1 mars 2027 à 09:00, Sam Example <\nsam@example.com> a écrit :",
        "2027年3月1日(月) 9:00 Sam <sam@example.com>:",
        "##- Please type your reply above this line -##",
    ] {
        let new = read("Subject: RES: Lamp", &format!("All is well now.\n\n{head}\n\n{OLD}"));
        assert_eq!((new.subject.as_str(), new.body.as_str()), ("", "All is well now.\n"), "{head}");
        assert!(new.forwarded.is_none());
    }
    assert_eq!(reply(&format!("Op 1 maart 2027 om 09:00 schreef Sam:\n> {OLD}\nAll is well now.")), "All is well now.");
    assert_eq!(reply("On 3 March I am away\nOn 1 March 2027, Sam wrote:\n> When?"), "On 3 March I am away");
}

#[test]
fn a_reply_without_a_sign_in_its_headers_is_cut_and_a_form_is_not() {
    let block = "From: Sam <sam@example.com>\nSent: Monday\nTo: Kim\nSubject: Lamp";
    for head in [block, "On 1 March 2027 at 09:00, Sam wrote:"] {
        let text = format!("Thank you.\n{head}\n{OLD}");
        assert_eq!(read("Subject: Lamp", &text).body, "Thank you.\n");
        assert!(read("Subject: Lamp\nReply-To: lee@example.net", &text).body.contains(OLD));
    }
    assert!(read("Subject: Form", &format!("New entry\nFrom: Lee\nDate: today\n{OLD}")).body.contains(OLD));
    assert!(read("Subject: Ticket", &format!("-- Reply above this line --\n{OLD}")).body.contains(OLD));
}

#[test]
fn answers_inside_a_quotation_are_new() {
    let head = "From: Sam\nSent: Monday\nTo: Kim\nSubject: Lamp";
    assert_eq!(reply(&format!("Hello Sam\n{head}\nDoes it work? [KL] No.\nGood day")), "Hello Sam\nNo.");
    assert_eq!(reply(&format!("Antworten unten.\n{head}\nGeht sie?\n-> Nein.")), "Antworten unten.\nNein.");
    let in_colour = reply(&format!("My comments are in red.\n{head}\nDoes it work? No.\n{head}\n{OLD}"));
    assert_eq!(in_colour, "My comments are in red.\nDoes it work? No.");
    let thanks = "Thanks for your answer below.";
    assert_eq!(reply(&format!("{thanks}\n{head}\n{OLD}")), thanks);
}

#[test]
fn a_mail_that_is_wholly_quoted_is_new_down_to_the_older_text() {
    assert_eq!(read("Subject: Lamp", &format!("> {OLD}\n\nSent from my phone")).body.lines().next(), Some(OLD));
    assert_eq!(reply(&format!("On Monday, Sam wrote:\n> {OLD}\n>\n> > Has it come?")), OLD);
    assert_eq!(reply(&format!("Sent from my phone\n> {OLD}")), "Sent from my phone");
}

#[test]
fn the_subject_of_a_reply_counts_as_far_as_the_sender_wrote_it() {
    let subject = |subject: &str, body: &str| read(&format!("Subject: {subject}"), body).subject;
    assert_eq!(subject("Re: Lamp is BROKEN", "Von meinem iPad gesendet\n> Thanks"), "Lamp is BROKEN");
    assert_eq!(subject("Re: Lamp is BROKEN", "It works now.\n> Sorry"), "");
    let quotation = "Hello\nFrom: Sam\nSent: Monday\nSubject: Your lamp\nIt is on its way.";
    assert_eq!(subject("AW: Your lamp never came", quotation), "never came");
    assert_eq!(subject("[EXT] Re[2]: [shop] Your lamp", quotation), "");
}

#[test]
fn a_forwarded_mail_has_its_own_author_and_text() {
    let head = "From: Lee Park <lee@example.net>\nDate: 1 March 2027\nSubject: Re: Lamp\nTo: Kim";
    let mail = format!("{head}\n\n{OLD}\n> Has it come?");
    let marked = format!("> {}", mail.replace('\n', "\n> "));
    for (subject, below) in [
        ("Fwd: Lamp", format!("---------- Forwarded message ---------\n{mail}")),
        ("WG: Lamp", mail.replace("<lee@example.net>", "[mailto:lee@example.net]")),
        ("For you", format!("Début du message réexpédié :\n{marked}")),
        ("Fwd: Lamp", format!("> Begin forwarded message:\n>\n{marked}")),
        ("FW: Lamp", format!("From: Max <max@example.com>\nSent: today\nSubject: FW: Lamp\nYours?\n{mail}")),
    ] {
        let new = read(&format!("Subject: {subject}"), &format!("Can you take this?\n\n{below}"));
        let forwarded = new.forwarded.clone().unwrap();
        assert!(new.body.contains(OLD));
        assert_eq!((new.own().trim(), forwarded.text.trim()), ("Can you take this?", OLD), "{below}");
        assert_eq!(forwarded.from.unwrap().to_string(), "Lee Park <lee@example.net>");
    }
    let attached = format!("Subject: Look\nContent-Type: message/rfc822\n\n{mail}");
    assert_eq!(NewText::of(&crate::mail::parse(attached.as_bytes()).unwrap()).forwarded.unwrap().text.trim(), OLD);
}
