//! Requests in the languages other than English and Chinese, written on Monday 13 September 2027 at 10:00 in Berlin.

use super::words::{MONDAY, check, read_on, shown};

#[test]
fn german() {
    check(
        MONDAY,
        "Können wir uns am Donnerstag um 15 Uhr treffen? => 09-16 15:00
        Passt Ihnen Dienstag, der 5. Oktober, um 9:30 Uhr? => 10-05 09:30
        Hast du morgen um halb drei etwas Zeit? => 09-14 14:30
        Guten Morgen, passt es übermorgen um 10.15 Uhr? => 09-15 10:15
        Wie wäre es morgen früh um 7? => 09-14 07:00
        Termin am 5.10. um 14 Uhr für eine Stunde? => 10-05 14:00 +60
        Termin am 05.10.2027 von 10 bis 12 Uhr => 10-05 10:00 +120
        Passt Do., 16.9., 14-15 Uhr? => 09-16 14:00 +60
        Geht es nächste Woche Mittwoch um Viertel vor elf? => 09-22 10:45
        Passt Donnerstagabend um 7? => 09-16 19:00
        Passt es um 9 Uhr am Freitag? => 09-17 09:00
        Passt es nächsten Montag um 9? => 09-20 09:00
        Freitag um 15 Uhr ist gut, oder? => 09-17 15:00
        Dienstag um 15 Uhr kann ich leider doch nicht. Passt Donnerstag um 9? => 09-16 09:00
        Können wir den Termin von Dienstag 15 Uhr auf Donnerstag 9 Uhr verschieben? => 09-16 09:00
        Passt Donnerstag um 9 Uhr Londoner Zeit? => 09-16 10:00
        Passt Donnerstag um 9 Uhr Atlantiser Zeit? => ?
        Können wir den Termin am Donnerstag um 9 Uhr verschieben? => ?
        Am Donnerstag um 9 Uhr habe ich leider keine Zeit. => ?
        Passt Donnerstag ab 14 Uhr? => ?
        Passt Donnerstag zwischen 14 und 16 Uhr? => ?
        Passt der 4. oder 5. Oktober um 10 Uhr? => ?
        Passt Donnerstag um zehn nach drei? => ?
        Wir treffen uns jeden Donnerstag um 9 Uhr. => ?
        Am Donnerstag geht es um 3 Punkte. => ?
        Ich bitte am Donnerstag um eine Besprechung. => ?",
    );
}

#[test]
fn french() {
    check(
        MONDAY,
        "Pouvons-nous nous voir jeudi à 15h ? => 09-16 15:00
        Seriez-vous disponible le mardi 5 octobre à 9h30 ? => 10-05 09:30
        On se voit demain à 14 h 30 et on en parle ? => 09-14 14:30
        Rendez-vous le 05/10 de 10h à 11h30. => 10-05 10:00 +90
        Un appel après-demain à trois heures et demie de l'après-midi ? => 09-15 15:30
        Une réunion de 2h vendredi à 10h ? => 09-17 10:00 +120
        Déjeuner jeudi à midi ? => 09-16 12:00
        Êtes-vous libre le 1er octobre à 11 heures ? => 10-01 11:00
        Mercredi de la semaine prochaine à 10h vous convient ? => 09-22 10:00
        Jeudi à 15h est parfait pour une réunion. => 09-16 15:00
        Je ne suis pas disponible mardi à 15h, mais jeudi à 9h ? => 09-16 09:00
        Peut-on décaler la réunion de mardi 15h à jeudi 9h ? => 09-16 09:00
        Jeudi à 9h, heure de Montréal ? => 09-16 15:00
        Jeudi à 9h, heure de Mordor ? => ?
        Mardi à 15h ne me convient pas. => ?
        Jeudi après 14h ? => ?
        Jeudi ou vendredi à 10h ? => ?
        Jeudi il y a 3 sujets pour la réunion. => ?",
    );
}

#[test]
fn spanish() {
    check(
        MONDAY,
        "¿Podemos reunirnos el jueves a las 3 de la tarde? => 09-16 15:00
        ¿Le viene bien el martes 5 de octubre a las 9:30? => 10-05 09:30
        ¿Hablamos mañana a las diez y media de la mañana? => 09-14 10:30
        ¿Nos vemos mañana por la mañana a las 7? => 09-14 07:00
        ¿Nos vemos pasado mañana a la una? => 09-15 13:00
        Reunión el 05/10/2027 de 10 a 12. => 10-05 10:00 +120
        ¿Una llamada de media hora el viernes 17 a las 11 a.m.? => 09-17 11:00
        ¿Quedamos el miércoles de la semana que viene a las 5 menos cuarto? => 09-22 16:45
        El martes a las 3 no puedo. ¿Qué tal el jueves a las 9? => 09-16 09:00
        ¿Podemos mover la reunión del martes a las 3 al jueves a las 9? => 09-16 09:00
        ¿El jueves a las 9, hora de Bogotá? => 09-16 16:00
        ¿Nos vemos el viernes 17? => ?
        ¿Nos vemos el viernes 24 a las 10? => 09-24 10:00
        ¿El jueves a las 9 hora local? => ?
        ¿El jueves entre las 9 y las 11? => ?
        ¿El jueves después de las 3? => ?
        ¿El jueves a las tres y diez? => ?
        El jueves vemos las 3 propuestas. => ?",
    );
}

#[test]
fn italian_portuguese_and_dutch() {
    check(
        MONDAY,
        "Possiamo sentirci giovedì 16 settembre alle 11 per parlare del progetto? => 09-16 11:00
        Ci vediamo domani alle tre e mezza? => 09-14 15:30
        Riunione venerdì dalle 10 alle 12. => 09-17 10:00 +120
        Martedì alle 15 non posso, ma giovedì alle ore 9.30 va bene? => 09-16 09:30
        Ti va giovedì dopo le 15? => ?
        Podemos marcar uma reunião na quinta-feira às 14h30? => 09-16 14:30
        Que tal sexta às 3 da tarde? => 09-17 15:00
        Reunião no dia 5 de outubro, das 10h às 11h. => 10-05 10:00 +60
        Podemos conversar amanhã às 9h, horário de Brasília? => 09-14 14:00
        Podemos remarcar a reunião de terça às 15h para quinta às 9h? => 09-16 09:00
        Podemos marcar uma segunda reunião às 10h? => ?
        Zullen we donderdag om half drie afspreken? => 09-16 14:30
        Schikt dinsdag 5 oktober om 10.00 uur? => 10-05 10:00
        Kun je morgenmiddag om 2 uur bellen? => 09-14 14:00
        Dinsdag om 15 uur kan ik helaas niet, maar volgende week woensdag van 10 tot 11 uur wel. => 09-22 10:00 +60
        Kun je donderdag na 14 uur? => ?",
    );
}

#[test]
fn the_day_and_the_hour_may_stand_in_separate_sentences() {
    check(
        MONDAY,
        "¿Podemos reunirnos el jueves? A las 10 me vendría bien. => 09-16 10:00
        ¿Nos vemos el jueves? Sería a las 4 de la tarde en mi oficina. => 09-16 16:00
        ¿Tienes un hueco el jueves? Podría ser a las 10. => 09-16 10:00
        El jueves me viene bien. ¿Quedamos a las 10? => 09-16 10:00
        Quisiera una reunión el jueves. ¿Le parece bien a las 10? => 09-16 10:00
        ¿Podemos reunirnos el jueves? Mi tren sale a las 5. => ?
        ¿Podemos reunirnos el jueves? A las 10 no me viene bien. => ?
        Envié la factura el jueves. ¿Podemos hablar a las 10? => ?
        Possiamo vederci giovedì? Alle 10 per me sarebbe perfetto. => 09-16 10:00
        Podemos marcar uma reunião na quinta? Às 10h fica bom para mim. => 09-16 10:00
        Pouvons-nous nous voir jeudi ? 10h serait idéal pour moi. => 09-16 10:00
        Können wir uns am Donnerstag treffen? Am liebsten wäre mir 10 Uhr. => 09-16 10:00
        Zullen we donderdag afspreken? Het liefst om 10 uur. => 09-16 10:00
        Can we meet on Thursday? 10am would be ideal. => 09-16 10:00",
    );
}

#[test]
fn japanese() {
    check(
        MONDAY,
        "木曜日の午後3時に打ち合わせをお願いできますか。 => 09-16 15:00
        10月5日（火）14時30分からお時間をいただけますでしょうか。 => 10-05 14:30
        来週の水曜日、10時から11時まではいかがでしょうか。 => 09-22 10:00 +60
        明日の10時半から1時間ほど会議をしませんか。 => 09-14 10:30 +60
        日時：9/17(金) 14:00〜15:00 にお願いします => 09-17 14:00 +60
        火曜日の15時は別の予定があります。木曜日の9時はいかがですか。 => 09-16 09:00
        木曜日の日本時間16時はいかがですか。 => 09-16 09:00
        木曜日の14時以降はいかがですか。 => ?
        木曜日か金曜日の10時はいかがですか。 => ?
        毎週木曜日の10時に会議をします。 => ?",
    );
}

#[test]
fn a_next_thursday_that_may_be_either_gives_both() {
    for text in ["Jeudi prochain à 9h ?", "Passt nächsten Donnerstag um 9?", "¿El próximo jueves a las 9?"] {
        let wish = read_on(MONDAY, "", text);
        assert_eq!(wish.span, None);
        assert_eq!(wish.windows.into_iter().map(shown).collect::<Vec<_>>(), ["09-16 09:00", "09-23 09:00"], "{text}");
    }
    check(MONDAY, "Jeudi prochain, le 16 septembre, à 9h ? => 09-16 09:00");
}
