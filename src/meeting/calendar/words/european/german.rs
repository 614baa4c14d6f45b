//! German.

use super::{Grammar, NONE};
use crate::meeting::calendar::words::piece::Part::{Evening, Midday, Morning};
use crate::meeting::calendar::words::piece::Piece::{
    At, Bound, Break, Cue, LateNot, Meal, Moved, Not, Onto, Part, Trailing, Unclear, Until, Week, Word,
};
use crate::meeting::calendar::words::piece::{IN_TWO_DAYS, PAST, Side, TODAY, TOMORROW};

pub const GRAMMAR: Grammar = Grammar {
    weekdays: ["montag", "dienstag", "mittwoch", "donnerstag", "freitag", "samstag|sonnabend", "sonntag"],
    short_weekdays: ["mo", "di", "mi", "do", "fr", "sa", NONE],
    months: [
        "januar|janner|jan",
        "februar|feb",
        "marz|maerz",
        "april|apr",
        "mai",
        "juni|jun",
        "juli|jul",
        "august|aug",
        "september|sept|sep",
        "oktober|okt",
        "november|nov",
        "dezember|dez",
    ],
    numbers: [
        "eins|eine|ein",
        "zwei",
        "drei",
        "vier",
        "funf",
        "sechs",
        "sieben",
        "acht",
        "neun",
        "zehn",
        "elf",
        "zwolf",
    ],
    which_week: [
        "nachsten|nachster|naechsten",
        "diesen|dieser|diesem|kommenden|kommender",
        "letzten|letzter|vergangenen|vorigen",
    ],
    parts: ["vormittags|vormittag|morgens|morgen|fruh", "mittags|mittag", "nachmittags|nachmittag", "abends|abend"],
    tomorrow: "morgen",
    on: "am|den|dem|vom|zum",
    of: NONE,
    ordinal: ".",
    at: "um|gegen",
    from: "von",
    to: "bis",
    or: "oder|und|bzw.|alternativ",
    o_clock: "uhr",
    before_hour: &[("halb", -30), ("viertel nach", 15), ("viertel vor|dreiviertel", -15)],
    after_hour: &[],
    joins_minutes: "nach|vor",
    minutes: "minuten|minutigen|minutiges|min.|min",
    hours: "stunden|stunde|std.|std",
    lengths: &[
        ("eine halbe stunde|halbe stunde", 30),
        ("anderthalb stunden|eineinhalb stunden|1,5 stunden", 90),
        ("eine viertelstunde", 15),
    ],
    phrases: &[
        ("ubermorgen|uebermorgen", &[IN_TWO_DAYS]),
        ("guten morgen|guten abend|letzte woche|letzter woche|vorige woche|bis dahin|bis dann|bis bald", &[Word]),
        ("am morgen", &[Part(Morning)]),
        ("morgen", &[TOMORROW]),
        ("heute", &[TODAY]),
        ("vorgestern|gestern", &[PAST]),
        ("ubernachste woche|ubernachster woche|ubernachsten woche", &[Week(Some(2))]),
        (
            "nachste woche|nachster woche|nachsten woche|naechste woche|kommende woche|kommender woche|\
             kommenden woche",
            &[Week(Some(1))],
        ),
        ("diese woche|dieser woche", &[Week(Some(0))]),
        ("ubernachsten|nachsten monat|nachstes jahr|wochen|woche|kw", &[Week(None)]),
        (
            "jeden|jede|immer|irgendwann|jederzeit|viertel|montags|dienstags|mittwochs|donnerstags|freitags|\
             ersten|zweiten|dritten",
            &[Unclear],
        ),
        ("zwischen", &[Unclear, At]),
        ("spatestens|vor", &[Bound(Side::Before)]),
        ("fruhestens|nach|ab", &[Bound(Side::After)]),
        ("bis", &[Until]),
        ("oder spater", &[Trailing(Side::After)]),
        ("wenn nicht|falls nicht|oder nicht|warum nicht|kein problem|nicht vergessen", &[Cue]),
        ("wie ware es|wie wars|wie sieht es|konnen wir|konnten wir|wollen wir|sollen wir|stattdessen", &[Break, Cue]),
        ("anstatt|anstelle|statt|auser|ausser|danke fur|dank fur|ursprunglich", &[Break, Not, Word]),
        ("nicht|keine|kein|verhindert|unterwegs|urlaub|absagen|abgesagt|ausfallen|belegt|schlecht|frist", &[LateNot]),
        ("auf", &[Onto]),
        ("verschieben|verschoben|verlegen|verlegt", &[Cue, Moved]),
        ("fruhstuck", &[Meal(Morning)]),
        ("mittagessen", &[Meal(Midday)]),
        ("abendessen", &[Meal(Evening)]),
        (
            "treffen|termin|besprechung|gesprach|telefonat|telefonieren|sprechen|meeting|call|kaffee|einladen|\
             vorbeikommen",
            &[Cue],
        ),
        ("passt|passen|zeit|vorschlagen|schlage|vorschlag|ginge|verfugbar", &[Cue]),
        ("aber|jedoch|sondern|weil|deshalb|daher", &[Break]),
        ("am|der|den|dem|in|im|vielleicht|ca.|circa|etwa|so|wann:|datum:|uhrzeit:", &[]),
    ],
};
