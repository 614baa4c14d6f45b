//! The places by which people and programs name a time zone.

use chrono_tz::{Africa, America, Asia, Atlantic, Australia, Europe, TZ_VARIANTS, Tz};

/// Beside the cities that IANA names its zones for. In lower case and without accents, split at `|`.
pub const PLACES: &[(&str, Tz)] = &[
    (
        "central european|central europe|german|germany|munich|munchen|frankfurt|hamburg|bern|wien|rom|roma|milan|milano|\
         barcelona|bruxelles|brussel|geneve|deutscher|mitteleuropaischer|schweizer|berliner|wiener|francaise|france|\
         espanola|espana|peninsular|italiana|italia|nederlandse|belgische|柏林|德国|德國|中欧|巴黎|法国|ドイツ|中央ヨーロッパ",
        Europe::Berlin,
    ),
    (
        "us pacific|pacific|west coast|california|san francisco|seattle|pacifique|pacifico|美西|太平洋|美国西部|洛杉矶|旧金山",
        America::Los_Angeles,
    ),
    (
        "us eastern|eastern|east coast|boston|nyc|ny|new yorker|nueva york|nova york|nova iorque|美东|美東|美国东部|纽约|紐約|\
         米国東部|ニューヨーク",
        America::New_York,
    ),
    ("us central|central|houston|dallas|austin|美国中部|芝加哥", America::Chicago),
    ("us mountain|mountain", America::Denver),
    ("arizona", America::Phoenix),
    ("montreal|quebec", America::Toronto),
    ("ciudad de mexico|cdmx", America::Mexico_City),
    ("brasilia|rio de janeiro", America::Sao_Paulo),
    ("argentina", America::Argentina::Buenos_Aires),
    ("colombia", America::Bogota),
    ("uk|british|edinburgh|londoner|londres|londra|londen|britischer|伦敦|倫敦|英国|英國|ロンドン", Europe::London),
    ("lisboa|portugal", Europe::Lisbon),
    ("canarias|canaria", Atlantic::Canary),
    ("pretoria|cape town|south africa", Africa::Johannesburg),
    ("abu dhabi", Asia::Dubai),
    ("beijing|china|北京|中国|中國|上海|国内", Asia::Shanghai),
    ("香港", Asia::Hong_Kong),
    ("taiwan|台北|台湾|台灣", Asia::Taipei),
    ("新加坡|シンガポール", Asia::Singapore),
    ("japan|osaka|tokio|东京|東京|大阪|日本", Asia::Tokyo),
    ("korea|首尔|韩国|韓国", Asia::Seoul),
    ("india|indian|new delhi|delhi|mumbai|chennai|bangalore|印度", Asia::Kolkata),
    ("悉尼", Australia::Sydney),
    ("coordinated universal|universal", Tz::UTC),
];

/// IANA's zones that are named for a city, each with that name as IANA spells it.
pub fn cities() -> impl Iterator<Item = (&'static str, &'static Tz)> {
    TZ_VARIANTS.iter().filter_map(|zone| {
        let (area, city) = zone.name().rsplit_once('/')?;
        (!["Etc", "US", "Canada", "Brazil", "Chile", "Mexico"].contains(&area)).then_some((city, zone))
    })
}

/// The zone of a text that is nothing but a place, or a place and "Time".
pub fn whole(text: &str) -> Option<Tz> {
    let name = text.to_lowercase();
    let name = name.trim_end_matches(" time").trim_end_matches(" standard").trim_end_matches(" daylight");
    let listed = PLACES.iter().find(|(names, _)| names.split('|').any(|own| own == name)).map(|(_, zone)| zone);
    let spelt = name.replace(' ', "_");
    listed.or_else(|| Some(cities().find(|(city, _)| city.eq_ignore_ascii_case(&spelt))?.1)).copied()
}
