//! Days, times and lengths in Chinese, simplified or traditional.

use chrono::TimeDelta;

use super::figures::digits;
use super::piece::Part::{Afternoon, Evening, Midday, Morning};
use super::piece::Piece::{At, Break, Cue, Instead, Meal, Not, Or, Part, To, Trailing, Unclear, Week, Word};
use super::piece::{
    Clock, Day, Dial, IN_TWO_DAYS, PAST, Phrases, Piece, Read, Side, TODAY, TOMORROW, eat, look_up, skip, weekday,
    which,
};

const WEEK: &str = "周|週|星期|礼拜|禮拜";
const MEASURE: &str = "个|個";

const PHRASES: &Phrases = &[
    // Their last character would otherwise start 下周 or 上周, or their first end a time.
    ("一下|线下|線下|线上|線上|马上|馬上|以下|如下|前往|前台|前来|提前准备|上午好|下午好|早上好|晚上好", &[Word]),
    ("大后天|大後天", &[Piece::Day(Day::After(3))]),
    ("后天|後天", &[IN_TWO_DAYS]),
    ("明天|明日", &[TOMORROW]),
    ("明早", &[TOMORROW, Part(Morning)]),
    ("明晚", &[TOMORROW, Part(Evening)]),
    ("今天|今日", &[TODAY]),
    ("今早", &[TODAY, Part(Morning)]),
    ("今晚", &[TODAY, Part(Evening)]),
    ("昨天|昨日|昨晚|前天", &[PAST]),
    ("上午|早上|早晨|凌晨", &[Part(Morning)]),
    ("中午", &[Part(Midday)]),
    ("下午|午后", &[Part(Afternoon)]),
    ("晚上|傍晚", &[Part(Evening)]),
    ("下个月|下個月|下月|月底|月初|明年|节后|年后", &[Week(None)]),
    ("每个|每個|每|之间|之間|随时|隨時|差|多", &[Unclear]),
    ("以后|以後|之后|之後|后|後", &[Trailing(Side::After)]),
    ("以前|之前|前", &[Trailing(Side::Before)]),
    ("如果不方便|如不方便|若不方便|如果不行|方不方便|方便不方便|有没有|有沒有|能不能|可不可以|行不行|在不在", &[Cue]),
    (
        "改到|改至|改为|改為|改成|改在|改期到|推迟到|推遲到|推迟至|提前到|调整到|调整为|調整到|挪到|延到",
        &[Instead, Cue],
    ),
    ("不行|没空|沒空|没有空|没时间|沒時間|没有时间|不方便|不太方便|有事|不在|不能|不了|无法|無法", &[Not]),
    ("出差|请假|請假|取消|改期|推迟|推遲|冲突|衝突", &[Not]),
    ("原定|除了|截止|感谢|感謝|谢谢|謝謝", &[Break, Not]),
    ("早饭|早餐", &[Meal(Morning)]),
    ("午饭|午餐", &[Meal(Midday)]),
    ("晚饭|晚餐|晚飯", &[Meal(Evening)]),
    ("开会|開會|会议|會議|个会|個會|例会|见|見|面谈|面談|面试|碰|聊|讨论|討論|沟通|电话|约|約|参加|參加", &[Cue]),
    ("有空|有时间|有時間|方便|可以|如何|怎么样|怎麼樣|吗|嗎|时间:|時間:", &[Cue]),
    ("但是|但|不过|不過|要不", &[Break]),
    ("或者|或是|或|还是|還是|和", &[Or]),
    ("到|至", &[To]),
    ("在|于|於|从|從", &[At]),
    ("的|左右", &[]),
];

pub fn read(text: &str, previous: Piece) -> Read<'_> {
    if text.starts_with(|c: char| c.is_ascii() && !c.is_ascii_digit()) {
        return None;
    }
    (week(text).or_else(|| date(text)).or_else(|| length(text)).or_else(|| time(text, previous)))
        .or_else(|| short_part(text))
        .map(|(piece, rest)| (vec![piece], rest))
        .or_else(|| look_up(text, PHRASES))
}

fn numeral(text: &str) -> Option<(u32, &str)> {
    let mut chars = text.chars();
    let value = match chars.next()? {
        '两' | '兩' => 2,
        '〇' => 0,
        other => (0..).zip("零一二三四五六七八九".chars()).find(|(_, numeral)| *numeral == other)?.0,
    };
    Some((value, chars.as_str()))
}

/// Figures, or numerals up to 九十九.
pub fn number(text: &str) -> Option<(u32, &str)> {
    let text = text.trim_start();
    if let Some((number, _, rest)) = digits(text) {
        return Some((number, rest));
    }
    let (first, rest) = numeral(text).map_or((None, text), |(first, rest)| (Some(first), rest));
    match rest.strip_prefix('十') {
        Some(rest) => {
            let (ones, rest) = numeral(rest).unwrap_or((0, rest));
            Some((10 * first.unwrap_or(1) + ones, rest))
        }
        None if first == Some(0) => numeral(rest).or(Some((0, rest))),
        None => Some((first?, rest)),
    }
}

/// 下周三, 这个星期, 礼拜天
fn week(text: &str) -> Option<(Piece, &str)> {
    let (lead, rest) =
        which(text, &["下下", "下", "这|這|本", "上"]).map_or((0, text), |(n, rest)| (n, skip(rest, MEASURE)));
    let rest = eat(rest, WEEK)?;
    let weeks = [None, Some(2), Some(1), Some(0), Some(-1)].into_iter().nth(lead.try_into().ok()?)?;
    // In 下周一起 and 下周3月4日 the number belongs to what follows.
    let day = which(rest, &["一", "二", "三", "四", "五", "六", "日|天"])
        .or_else(|| digits(rest).filter(|(_, width, _)| *width == 1).map(|(day, _, rest)| (day, rest)))
        .filter(|(_, after)| eat(after, "点|點|月|号|號|:").is_none() || rest.starts_with(|c: char| !c.is_ascii()))
        .filter(|_| eat(rest, "一起|一定|一直|一些|一块").is_none());
    match (day, weeks) {
        (Some((_, rest)), Some(-1)) => Some((PAST, rest)),
        (Some((day, rest)), _) => Some((Piece::Day(Day::Weekday(weekday(day)?, weeks)), rest)),
        (None, Some(-1)) => Some((Word, rest)),
        (None, _) => Some((Week(Some(weeks?)), rest)),
    }
}

/// 2027年3月4日, 下个月5号, 5号, 三天后
pub fn date(text: &str) -> Option<(Piece, &str)> {
    const DAY: &str = "日|号|號";
    if let Some((day, rest)) = eat(text, "下个月|下個月|下月").and_then(number) {
        return Some((Piece::Day(Day::OfNextMonth(day)), eat(rest, DAY)?));
    }
    let year = digits(text).and_then(|(year, width, rest)| Some((year, eat(rest, "年").filter(|_| width == 4)?)));
    let (year, text) = year.map_or((None, text), |(year, rest)| (Some(year), rest));
    let (first, rest) = number(text)?;
    if let Some(rest) = eat(rest, "天后|天後|天以后|天之后") {
        return Some((Piece::Day(Day::After(first.into())), rest));
    }
    if let Some(rest) = eat(skip(rest, MEASURE), WEEK).and_then(|rest| eat(rest, "后|後|以后|之后")) {
        return Some((Week(None), rest));
    }
    let Some(rest) = eat(rest, "月") else {
        let rest = eat(rest, DAY)?;
        let is_place = eat(rest, "会议室|會議室|楼|樓|线|門|门|房|厅|馆|桌").is_some();
        return Some((if is_place { Word } else { Piece::Day(Day::Date { year, month: None, day: first }) }, rest));
    };
    Some(match number(rest) {
        Some((day, rest)) => (Piece::Day(Day::Date { year, month: Some(first), day }), skip(rest, DAY)),
        None => (Week(None), rest),
    })
}

/// 半小时, 一个半小时, 45分钟
fn length(text: &str) -> Option<(Piece, &str)> {
    let (count, rest) = number(text).or_else(|| text.starts_with('半').then_some((0, text)))?;
    let (minutes, rest) = eat(rest, "分钟|分鐘").map(|rest| (count, rest)).or_else(|| {
        let rest = skip(rest, MEASURE);
        let (half, rest) = eat(rest, "半").map_or((0, rest), |rest| (30, skip(rest, MEASURE)));
        Some((60 * count + half, eat(rest, "小时|小時|钟头|鐘頭")?))
    })?;
    let is_offset = eat(rest, "后|後|前|以后|之后|之前|到").is_some();
    Some((if is_offset { Word } else { Piece::Length(TimeDelta::minutes(minutes.into())) }, rest))
}

/// 三点, 3点半, 十点一刻, 14时30分
pub fn time(text: &str, previous: Piece) -> Option<(Piece, &str)> {
    let (hour, rest) = number(text).filter(|(hour, _)| *hour < 24)?;
    let in_figures = digits(text).is_some();
    let clock = |minute| Clock { hour, minute, dial: if text.starts_with('0') { Dial::Padded } else { Dial::Unsaid } };
    let Some(rest) = eat(rest, "点|點|时|時") else {
        // 两到三点
        return eat(rest, "到|至").filter(|_| !in_figures).map(|_| (Piece::Number(clock(0)), rest));
    };
    let counted = number(rest).filter(|(minute, after)| {
        let counts_other = eat(after, "个|個|号|號|楼|樓|层|人|位|分钟|分鐘|点|點|月").is_some();
        *minute < 60 && !counts_other && (*minute >= 10 || eat(after, "分").is_some())
    });
    let minutes = which(rest, &["一刻", "半", "三刻"])
        .map(|(quarters, rest)| (15 * quarters, rest))
        .or(counted.map(|(minute, rest)| (minute, skip(rest, "分"))))
        .or_else(|| Some((0, eat(rest, "钟|鐘|整")?)));
    // By itself 一点 is "a little", and 三点 may be three points.
    let sure = in_figures || minutes.is_some() || previous.is_time() || matches!(previous, To | Or | At | Instead);
    let (minute, rest) = minutes.unwrap_or((0, rest));
    Some((if sure { Piece::Clock(clock(minute)) } else { Word }, rest))
}

/// The 晚 of 周三晚7点, but not that of 晚一点.
fn short_part(text: &str) -> Option<(Piece, &str)> {
    let (part, rest) = which(text, &["早", "晚"])?;
    number(rest).filter(|(hour, _)| *hour > 1).map(|_| (Part(if part == 1 { Morning } else { Evening }), rest))
}
