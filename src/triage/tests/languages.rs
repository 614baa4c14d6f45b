//! Each label in each of the nine languages. None of these texts is among the training messages.

use super::*;

#[track_caller]
fn assert_all(headers: &str, bodies: [&str; 9], is_right: impl Fn(&Verdict) -> bool) {
    let wrong = bodies.iter().map(|body| (body, judge(headers, "", body))).filter(|(_, verdict)| !is_right(verdict));
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn complaints_are_escalated() {
    let bodies = [
        "Good morning. The tent I bought from you leaks at every seam, and my two mails went unanswered.",
        "你们寄来的帐篷到处漏水，我发了两封邮件都没人回复。",
        "Die Lampe kam beschädigt an, und Ihr Kundendienst meldet sich seit zwei Wochen nicht.",
        "Ma commande n'est toujours pas arrivée et personne ne me répond. C'est inadmissible.",
        "El pedido llegó roto y nadie contesta al teléfono. Quiero que me devuelvan el dinero.",
        "La tenda che ho comprato è difettosa e nessuno risponde alle mie mail.",
        "A barraca que comprei veio com defeito e ninguém responde aos meus e-mails.",
        "De tent die ik bij jullie kocht is kapot en ik heb nog steeds geen reactie gekregen.",
        "購入したテントが破損していました。二度メールしましたが返信がありません。",
    ];
    assert_all(PERSON, bodies, |verdict| verdict.escalate);
}

#[test]
fn decomposed_accents_give_the_same_verdict() {
    use unicode_normalization::UnicodeNormalization;
    for text in ["Très déçue, la théière est arrivée fêlée.", "届いたバッグが壊れていてがっかりです。"]
    {
        let decomposed: String = text.nfd().collect();
        assert_eq!(judge(PERSON, &decomposed, &decomposed), judge(PERSON, text, text));
    }
}

#[test]
fn praise_and_calm_questions_are_left_alone() {
    let bodies = [
        "One peg was bent, but you sent another at once. Wonderful service, thank you!",
        "请问这款帐篷有绿色的吗？",
        "Gibt es das Zelt auch in Grün, und wie schwer ist es?",
        "Tente reçue hier, aucun problème, je suis ravie.",
        "¿Hacen envíos a Canarias? Me interesa la tienda de tres plazas.",
        "Tenda arrivata in due giorni, ottima qualità. Grazie!",
        "Vocês têm essa barraca para quatro pessoas?",
        "De tent is prachtig en werd snel geleverd. Heel tevreden.",
        "テントが届きました。とても使いやすく、満足しています。",
    ];
    assert_all(PERSON, bodies, |verdict| verdict.label == Label::Other);
}

#[test]
fn requests_to_meet_are_meetings() {
    let bodies = [
        "Would you have half an hour on Wednesday at 2 to go through the plans?",
        "周三下午两点方便开个会，讨论一下图纸吗？",
        "Hätten Sie am Mittwoch um 14 Uhr Zeit für eine Besprechung der Pläne?",
        "Seriez-vous disponible mercredi à 14 h pour une réunion sur les plans ?",
        "¿Podemos reunirnos el miércoles a las 14 para revisar los planos?",
        "Possiamo vederci mercoledì alle 14 per rivedere i disegni?",
        "Podemos marcar uma reunião na quarta-feira às 14h para ver as plantas?",
        "Kunnen we woensdag om 14 uur afspreken om de tekeningen door te nemen?",
        "水曜の14時に図面の打ち合わせをお願いできますか。ご都合はいかがでしょうか。",
    ];
    assert_all(PERSON, bodies, |verdict| verdict.label == Label::Meeting);
}

#[test]
fn promotions_are_archived() {
    let bodies = [
        "Tent week: up to 40% off, with free delivery. Shop now, the sale ends on Sunday.",
        "帐篷全场六折，限时包邮，立即抢购！",
        "Zeltwoche: bis zu 40 % Rabatt und kostenloser Versand. Jetzt sichern, nur bis Sonntag!",
        "Soldes : jusqu'à 40 % de réduction sur les tentes, livraison offerte. Profitez-en vite !",
        "Rebajas: hasta un 40 % de descuento en tiendas, con envío gratis. ¡Compra ya!",
        "Saldi: fino al 40% di sconto sulle tende e spedizione gratuita. Acquista ora!",
        "Promoção: barracas com até 40% de desconto e frete grátis. Aproveite, só hoje!",
        "Uitverkoop: tot 40% korting op tenten en gratis verzending. Bestel nu, op is op!",
        "テントが最大40%オフ！期間限定セール、送料無料。お見逃しなく。",
    ];
    assert_all(SHOP, bodies, |verdict| verdict.archive);
}

#[test]
fn a_mailing_with_an_obligation_stays_whatever_it_advertises() {
    let bodies = [
        "We are recalling the Trail stove. Take 30% off any other, and shop now with free shipping!",
        "我们决定召回山径炉具。其他商品全场七折，限时包邮，立即抢购！",
        "Ihre Domain läuft am 3. Mai ab. Jetzt sichern: 30 % Rabatt auf alle Pakete!",
        "Évolution de nos tarifs au 1er mai. Profitez de 30 % de réduction sur l'offre annuelle !",
        "La aplicación dejará de funcionar en mayo. ¡Aprovecha un 30 % de descuento en la nueva!",
        "Il tuo abbonamento scade il 3 maggio. Approfitta del 30% di sconto!",
        "Haverá reajuste em maio. Aproveite 30% de desconto no plano anual!",
        "Wij stoppen met de oude app. Profiteer nu van 30% korting op de nieuwe!",
        "5月より料金を改定します。今なら年間プランが30%オフ、お見逃しなく。",
    ];
    assert_all(SHOP, bodies, |verdict| !verdict.archive && verdict.has(Signal::Notice));
}
