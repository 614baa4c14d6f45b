//! Order ids, in the forms that shops use.

use std::sync::LazyLock;

use regex::Regex;

pub const MAX_ORDER_IDS: usize = 10;
const MAX_ID_BYTES: usize = 40;
const MIN_DIGITS: usize = 3;

/// A word that announces an id, or an id that announces itself.
static CUE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)
        (?-u:\b) (?P<bare> (?i-u:ord(?:er)?) [-_]? [0-9]{3} | (?i-u:ord(?:er)?) - [A-Z]+ -? [0-9]
            | [0-9D][0-9]{2}-[0-9]{7}-[0-9]{7} | [0-9]{2}-[0-9]{5}-[0-9]{5} (?-u:\b) | 2000[0-9]{3}-[0-9]{8} | BBY[0-9]{2}-[0-9]{9} )
        | (?: (?-u:\b) (?P<verb> (?i-u:to) \x20 )? (?i-u: orders? | purchase | booking | reservation | bestellung | auftrag
                  | commande | pedido | ordine ) (?-u:\b)
            | (?P<numbered> (?-u:\b) (?i-u: (?: order | bestell | auftrags | buchungs ) _? (?: number | nummer | nr | no | id ) ) (?-u:\b) | 注文番号 )
            | 订单 | 訂單 | 定单 )
          (?: [\s:：\#＃№.,，(（\[【「*=“‘'\x22–-] | 编号 | 編號 | 号码 | 號碼 | [号號是为為は] | [nN][°º] | (?i: n[uú]m[eé]ro )
            | (?i-u: numbers? | nummer | num | no | nr | ids? | reference | ref | confirmation | code | is | was | are
                | ist | lautet | est | es ) ){0,12}",
    )
});

/// What stands between the ids of a list.
static AND: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:\s*(?:[,，、&/和与及]|and|or)){1,2}\s*[#＃]?"));

/// Dates, times, telephone numbers and amounts.
static NOT_AN_ID: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?xi)^(?:
          (?: (?:19|20)[0-9]{2}-[0-9]{1,2}-[0-9]{1,2} | [0-9]{1,2}-(?:[0-9]{1,2}|[a-z]{3})-(?:[0-9]{2}|[0-9]{4})
            | [0-9]{1,2}(?:st|nd|rd|th)?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[0-9]{2,4}
            | (?:1-)?[0-9]{3}-[0-9]{3,4}-[0-9]{4} | (?:usd|eur|gbp|rmb|cny|chf)[0-9]+ ) (?: $ | [^0-9a-z-] )
        | (?: 0[0-9]{2,4} | [0-9]{3} ) \x20 [0-9]{3}
        | [0-9]+ (?: [./:][0-9] | ,[0-9]{2,3}(?:$|[^0-9]) | \s?[%€$£¥元块円年件个]
            | \s? (?: usd|eur|gbp|rmb|cny|chf|yuan|dollars?|euros?|pounds?|units|items|pieces|pcs|days|hours|minutes|[ap]m|ml|kg|gb )
              (?-u:\b) ) )",
    )
});

/// Words that say that an id follows.
static SIGN: LazyLock<Regex> =
    LazyLock::new(|| regex(r"[#＃№号號°º]|(?i:n[uú]m|(?-u:\b)(?:no|nr|ids?|ref|code|confirmation))"));

/// What needs such a sign: a year, a date or a telephone number written without separators, and a quantity.
static DOUBTFUL: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)^(?: .{3} | 20[2-3][0-9] | 20[0-9]{2}(?:0[1-9]|1[0-2])[0-3][0-9]
        | 0[1-9][0-9]{8,10} | 1[3-9][0-9]{9} | [0-9]{3}-[0-9]{4} | 0[0-9]{2,4}-[0-9-]{6,9} )$",
    )
});

#[expect(clippy::expect_used, reason = "the patterns are constants, and the tests use each")]
fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// The distinct ids in `texts`, in the order of their first mention.
pub fn find(texts: &[&str]) -> Vec<String> {
    let mut ids: Vec<String> = Vec::new();
    for text in texts {
        for cue in CUE.captures_iter(text) {
            let start = cue.name("bare").map_or(cue.get_match().end(), |bare| bare.start());
            let mut rest = text.get(start..).unwrap_or_default();
            let signed = cue.name("numbered").is_some() || SIGN.is_match(cue.get_match().as_str());
            // "Call to order: 5550100199" names no order, though "my reply to order KX-1042" does.
            let verb = cue.name("verb").is_some() && cue.get_match().as_str().contains(':');
            let plausible = |id: &&str| signed || !verb && !DOUBTFUL.is_match(id);
            let mut first = None;
            while let Some(id) = leading_id(rest).filter(plausible) {
                // In a list only a like-shaped id counts, or "order 48213, 07700900123" would give a telephone number.
                if first.get_or_insert(id).len().abs_diff(id.len()) > 1 {
                    break;
                }
                if !ids.iter().any(|known| known.eq_ignore_ascii_case(id)) {
                    ids.push(id.to_owned());
                }
                if ids.len() == MAX_ORDER_IDS {
                    return ids;
                }
                let after = rest.get(id.len()..).unwrap_or_default();
                rest = AND.find(after).and_then(|and| after.get(and.end()..)).unwrap_or_default();
            }
        }
    }
    ids
}

/// The distinct matches of the owner's `patterns`: of each its first group, or else the whole.
pub fn by_patterns(patterns: &[Regex], texts: &[&str]) -> Vec<String> {
    let mut ids: Vec<String> = Vec::new();
    for found in texts.iter().flat_map(|text| patterns.iter().flat_map(|pattern| pattern.captures_iter(text))) {
        let id = found.get(1).unwrap_or(found.get_match()).as_str().trim();
        let usable = (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control);
        if usable && !ids.iter().any(|known| known.eq_ignore_ascii_case(id)) {
            ids.push(id.to_owned());
        }
        if ids.len() == MAX_ORDER_IDS {
            break;
        }
    }
    ids
}

pub(super) fn leading_id(text: &str) -> Option<&str> {
    let length =
        text.bytes().take(MAX_ID_BYTES + 1).take_while(|b| b.is_ascii_alphanumeric() || b"-_".contains(b)).count();
    let id = text.get(..length)?.trim_end_matches(['-', '_']);
    let digits = id.bytes().filter(u8::is_ascii_digit).count();
    // A booking code such as "KX7PQM" has few digits, but is in capitals.
    let code = digits > 0 && id.len() >= 6 && !id.bytes().any(|byte| byte.is_ascii_lowercase());
    (length <= MAX_ID_BYTES && (digits >= MIN_DIGITS || code) && !NOT_AN_ID.is_match(text)).then_some(id)
}

#[cfg(test)]
mod tests {
    use super::find;

    #[test]
    fn marketplaces_and_other_languages_have_their_own_forms() {
        for (text, id) in [
            ("about 12-34567-89012, please", "12-34567-89012"),
            ("2000123-45678901 is late", "2000123-45678901"),
            ("BBY01-806512345678 is late", "BBY01-806512345678"),
            ("my order 'W1234567890'", "W1234567890"),
            ("order_id=558123", "558123"),
            ("Meine Bestellnummer lautet 10103458812345.", "10103458812345"),
            ("Bestellung Nr. 4471-22", "4471-22"),
            ("ma commande n° FR20931", "FR20931"),
            ("mi número de pedido es 7730419", "7730419"),
            ("注文番号：250-1234", "250-1234"),
            ("with regard to order 48213", "48213"),
            ("order number 20270304", "20270304"),
            ("order #2027", "2027"),
        ] {
            assert_eq!(find(&[text]), [id], "{text}");
        }
    }

    #[test]
    fn what_only_stands_near_the_word_is_no_id() {
        for text in [
            "Call to order: 5550100199",
            "to order 0800 123 456",
            "questions on your order, 07700900123",
            "订单，13800138000",
            "Bestellung: 030-1234567",
            "my order 20270304",
            "my order 04MAR2027",
            "our first order, 2026",
            "the order was EUR1299",
            "the order was 1299$",
            "commande 1299,00 €",
        ] {
            assert_eq!(find(&[text]), [""; 0], "{text}");
        }
    }
}
