//! The language that a message is written in, as far as a reply needs to know, and the words of replies.

pub mod templates;

use crate::text::cut;

/// How much of each text is looked at.
const SAMPLE_BYTES: usize = 2000;

pub const ENGLISH: &str = "en";
pub const LANGUAGES: [&str; 11] = [ENGLISH, "zh", "de", "fr", "es", "it", "pt", "nl", "ja", "ko", "ru"];

/// Common words, and those of invitations, that the other languages here hardly use.
const WORDS: [(&str, &str); 7] = [
    (ENGLISH, "the and you we can for with are this that have would to at our your hi hello thanks invited when"),
    ("de", "der das und ich wir sie ist nicht mit für uns uhr können hallo grüße einladung termin eingeladen zum wann"),
    ("fr", "le les et vous nous est pour avec une à au bonjour merci réunion êtes invité cordialement pouvons"),
    ("es", "el los las y usted una hola gracias reunión invitación saludos puedes podemos reunirnos mañana qué"),
    ("it", "il di che per sono alle della ciao grazie buongiorno riunione invito possiamo saluti domani"),
    ("pt", "não você uma com às olá obrigado obrigada reunião convite feira amanhã abraço"),
    ("nl", "het een ik wij voor niet zijn uur kunnen hoi bedankt groeten uitnodiging afspraak vergadering"),
];

/// One of `LANGUAGES`. In doubt it is English.
pub fn of(texts: &[&str]) -> &'static str {
    let texts: Vec<_> = texts.iter().map(|text| cut(text, SAMPLE_BYTES)).collect();
    // One character says about as much as three letters, and a name alone should not decide.
    let leads = |weight: usize, is: fn(&char) -> bool| {
        let count = |text: &str, is: fn(&char) -> bool| text.chars().filter(is).count();
        texts.iter().any(|text| weight * count(text, is) > count(text, char::is_ascii_alphabetic))
    };
    // Japanese and Korean use Chinese characters too, among their own.
    if leads(9, |c| matches!(c, 'ぁ'..='ヺ')) {
        return "ja";
    } else if leads(3, |c| matches!(c, '가'..='힣')) {
        return "ko";
    } else if leads(3, |c| matches!(c, '\u{4e00}'..='\u{9fff}')) {
        return "zh";
    } else if leads(1, |c| matches!(c, 'А'..='я')) {
        return "ru";
    }
    let text = texts.join(" ").to_lowercase();
    let words: Vec<_> = text.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphabetic())).collect();
    let score = |known: &str| known.split(' ').filter(|known| words.contains(known)).count();
    // Of equals the last wins, which is then English. One word may be part of a name.
    let best = WORDS.iter().rev().map(|(language, known)| (*language, score(known))).max_by_key(|(_, score)| *score);
    best.filter(|(_, score)| *score > 1).map_or(ENGLISH, |(language, _)| language)
}

#[cfg(test)]
mod tests {
    #[test]
    fn short_requests_are_told_apart_and_a_name_decides_nothing() {
        for (text, language) in [
            ("Können wir uns am Donnerstag treffen?", "de"),
            ("Bonjour, pouvons-nous nous voir jeudi ?", "fr"),
            ("Hola, ¿podemos vernos el jueves?", "es"),
            ("Ciao, possiamo vederci domani?", "it"),
            ("下周三 review 一下 Q4 的计划", "zh"),
            ("会議のご案内", "ja"),
            ("Planning with 王伟", "en"),
            ("Lunch at El Camino, Los Angeles, with the team?", "en"),
            ("Ursula von der Heide: sync", "en"),
        ] {
            assert_eq!(super::of(&[text]), language, "{text}");
        }
    }
}
