//! What no model archives.

use super::*;

#[test]
fn a_persons_mail_stays_whatever_its_signature_advertises() {
    let body = format!("See you there.\nKim\n\n{OFFER} {OFFER}\nUnsubscribe: https://example.org/unsubscribe");
    let verdict = judge(PERSON, "Saturday", &body);
    assert!(!verdict.archive && verdict.is_owed_an_answer(), "{verdict:?}");
    let asked = format!("Hello Sam,\n\nCould you send me a quote for twelve stools?\n\nKim\n-- \n{OFFER}");
    assert!(!judge(&format!("{PERSON}List-Unsubscribe: <https://example.org/u>\n"), "Stools", &asked).archive);
}

#[test]
fn a_colleagues_mailing_stays_unless_its_address_is_forged() {
    let headers = "From: lee@example.com\nList-Unsubscribe: <https://example.com/u>\n";
    let verdict = judge(headers, "Jackets", OFFER);
    assert!(!verdict.archive && verdict.has(Signal::Colleague), "{verdict:?}");
    assert!(judge(&format!("Authentication-Results: mx.example.com; dmarc=fail\n{headers}"), "Jackets", OFFER).archive);
}

#[test]
fn markup_keeps_a_booking_or_parcel_notice_but_not_an_offer() {
    for (kind, archived) in [("FlightReservation", false), ("ParcelDelivery", false), ("DiscountOffer", true)] {
        let html = format!(r#"<p itemscope itemtype="https://schema.org/{kind}">{OFFER}</p>"#);
        assert_eq!(judge(&format!("{SHOP}Content-Type: text/html\n"), "Jackets", &html).archive, archived, "{kind}");
    }
}
