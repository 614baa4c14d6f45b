//! The language that a message is written in, as far as a reply needs to know, and the words of replies.

pub mod templates;

use crate::domain::text::cut;

/// How much of each text is looked at.
const SAMPLE_BYTES: usize = 2000;

pub const ENGLISH: &str = "en";
pub const LANGUAGES: [&str; 11] = [ENGLISH, "zh", "de", "fr", "es", "it", "pt", "nl", "ja", "ko", "ru"];

/// The words at the start count more than those of a signature or a disclaimer, which is often in English.
const OPENING_WORDS: usize = 50;

/// Common words, and those of invitations, that the other languages here hardly use. Then those that no other
/// language uses and no name contains, each of which counts as two.
const WORDS: [(&str, &str, &str); 7] = [
    (
        ENGLISH,
        "the and you can for with are this that have would to at our your hi hello thanks invited when could please it of \
         on how about next meet call",
        "monday tuesday wednesday thursday friday tomorrow",
    ),
    (
        "de",
        "der das und ich wir sie ist nicht mit für uns hallo einladung termin eingeladen zum wann um am ein eine oder \
         ihnen dir mir bitte danke guten vielen heute morgen woche zeit wie auf den bis geht",
        "montag dienstag mittwoch donnerstag freitag uhr können könnten grüße übermorgen passt nächste nächsten wäre",
    ),
    (
        "fr",
        "le les et vous nous est pour avec une à au merci invité pouvons je pas du ce sur dans votre vers on ou semaine \
         prochain prochaine voir heures midi matin",
        "lundi mardi mercredi jeudi vendredi demain bonjour réunion êtes cordialement rendez-vous aujourd'hui après-midi",
    ),
    (
        "es",
        "el los las y usted una puedes podemos qué del con por para hoy semana tarde llamada bien viene buenos buenas \
         puede parece próximo",
        "lunes martes miércoles miercoles jueves viernes mañana hola gracias reunión invitación saludos reunirnos vernos",
    ),
    (
        "it",
        "il di che per sono alle della ciao invito una con non ci ore va bene ti dalle oggi prossimo prossima",
        "lunedì martedì mercoledì giovedì venerdì domani dopodomani grazie buongiorno riunione possiamo saluti settimana",
    ),
    (
        "pt",
        "uma com os do da na em ao para por podemos pode hoje semana tarde dia marcar convite feira segunda terça quarta \
         quinta sexta próxima bom boa",
        "não você às olá obrigado obrigada reunião amanhã abraço manhã segunda-feira terça-feira quarta-feira \
         quinta-feira sexta-feira",
    ),
    (
        "nl",
        "het een ik wij voor niet zijn hoi om op je jij u met kan kun dat naar morgen vandaag volgende graag tot",
        "maandag dinsdag woensdag donderdag vrijdag uur kunnen zullen bedankt groeten groet uitnodiging afspraak \
         afspreken vergadering overmorgen",
    ),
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
    let has_japanese_day =
        |text: &&str| ["曜日", "(火)", "(水)", "(木)", "(金)", "(月)"].iter().any(|day| text.contains(day));
    if leads(9, |c| matches!(c, 'ぁ'..='ヺ')) || texts.iter().any(has_japanese_day) {
        return "ja";
    } else if leads(3, |c| matches!(c, '가'..='힣')) {
        return "ko";
    } else if leads(3, |c| matches!(c, '\u{4e00}'..='\u{9fff}')) {
        return "zh";
    } else if leads(1, |c| matches!(c, 'А'..='я')) {
        return "ru";
    }
    let text = texts.join(" ").to_lowercase();
    let words: Vec<_> =
        text.split(|c: char| c.is_whitespace() || ",.!?¿¡:;()".contains(c)).filter(|word| !word.is_empty()).collect();
    let score = |known: &str| {
        let positions = known.split(' ').filter_map(|known| words.iter().position(|word| *word == known));
        positions.map(|position| if position < OPENING_WORDS { 3 } else { 1 }).sum::<usize>()
    };
    // Of equals the last wins, which is then English. One common word may be part of a name.
    let scores = WORDS.iter().rev().map(|(language, common, own)| (*language, score(common) + 2 * score(own)));
    scores.max_by_key(|(_, score)| *score).filter(|(_, score)| *score > 3).map_or(ENGLISH, |(language, _)| language)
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
            ("Podemos marcar uma reunião na quinta?", "pt"),
            ("Zullen we donderdag afspreken?", "nl"),
            ("Mardi 15h ?", "fr"),
            ("会議のご案内", "ja"),
            ("9月16日(木) 14時 定例会議", "ja"),
            ("Planning with 王伟", "en"),
            ("Lunch at El Camino, Los Angeles, with the team?", "en"),
            ("Ursula von der Heide: sync", "en"),
        ] {
            assert_eq!(super::of(&[text]), language, "{text}");
        }
    }
}
