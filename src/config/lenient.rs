//! A serde deserialiser for TOML as people type it: keys and keywords in any case, and numbers and switches in quotes.
//!
//! Serde says which type it wants before it takes a value, so each spelling is settled in one pass.

use std::fmt::Display;
use std::ops::Range;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, Error as _, Expected, Unexpected, Visitor};
use toml::Spanned;
use toml::de::{DeString, DeValue, ValueDeserializer};

use super::typing::plain_key;
use super::unknown;

/// Spaces round the values of keys that end in these are never meant. Round a pattern or an argument they may be.
const NAMING_KEYS: [&str; 9] = ["name", "account", "_id", "folder", "url", "channel", "login", "tenant", "model"];

pub struct Lenient<'a>(pub Spanned<DeValue<'a>>);

/// What is wrong, and where. It never quotes a value of the wrong type, which may be a misplaced secret.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct Mistake {
    pub span: Option<Range<usize>>,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("unknown key `{key}`")]
    UnknownKey { key: String, valid: &'static [&'static str] },
    #[error("{0}")]
    Other(String),
}

impl Mistake {
    /// The innermost place stands.
    fn at(self, span: Range<usize>) -> Self {
        Self { span: self.span.or(Some(span)), ..self }
    }
}

impl de::Error for Mistake {
    fn custom<T: Display>(problem: T) -> Self {
        Self { span: None, problem: Problem::Other(problem.to_string()) }
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format!("expected {expected}"))
    }

    fn unknown_variant(given: &str, valid: &'static [&'static str]) -> Self {
        Self::custom(unknown::value(given, valid))
    }

    fn unknown_field(key: &str, valid: &'static [&'static str]) -> Self {
        Self { span: None, problem: Problem::UnknownKey { key: key.into(), valid } }
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format!("missing key `{key}`"))
    }

    fn duplicate_field(key: &'static str) -> Self {
        Self::custom(format!("`{key}` is given twice"))
    }
}

impl Lenient<'_> {
    fn text(&self) -> Option<&str> {
        self.0.get_ref().as_str()
    }

    fn expected<T>(&self, what: impl Display) -> Result<T, Mistake> {
        Err(Mistake::custom(format!("expected {what}")).at(self.0.span()))
    }

    /// The number, with or without quotes.
    fn number<T: de::DeserializeOwned>(&self) -> Option<T> {
        let value = self.text().map_or_else(|| Some(self.0.clone()), |text| DeValue::parse(text.trim()).ok())?;
        T::deserialize(ValueDeserializer::from(value)).ok()
    }
}

macro_rules! numbers {
    ($($method:ident $visit:ident $number:ty: $what:literal),+ $(,)?) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
            self.number::<$number>().map_or_else(|| self.expected($what), |number| visitor.$visit(number))
        }
    )+};
}

impl<'de> Deserializer<'de> for Lenient<'de> {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        let span = self.0.span();
        match self.0.into_inner() {
            DeValue::String(text) => visitor.visit_str(&text),
            DeValue::Array(values) => visitor.visit_seq(Values(values.into_iter())),
            DeValue::Table(keys) => visitor.visit_map(Keys { rest: keys.into_iter(), value: None }),
            other => ValueDeserializer::from(Spanned::new(span, other))
                .deserialize_any(visitor)
                .map_err(|error| Mistake::custom(error.message())),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match (self.0.get_ref().as_bool(), self.text().map(plain_key).as_deref()) {
            (Some(true), _) | (_, Some("true" | "yes" | "on")) => visitor.visit_bool(true),
            (Some(false), _) | (_, Some("false" | "no" | "off")) => visitor.visit_bool(false),
            _ => self.expected("true or false"),
        }
    }

    numbers! {
        deserialize_u8 visit_u8 u8: "a whole number from 0 to 255",
        deserialize_u16 visit_u16 u16: "a whole number from 0 to 65535",
        deserialize_u32 visit_u32 u32: "a whole number from 0 to 4294967295",
        deserialize_u64 visit_u64 u64: "a whole number that is not negative",
        deserialize_i32 visit_i32 i32: "a whole number",
        deserialize_i64 visit_i64 i64: "a whole number",
        deserialize_f32 visit_f32 f32: "a number",
        deserialize_f64 visit_f64 f64: "a number",
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match self.0.get_ref() {
            DeValue::String(text) => visitor.visit_str(text),
            // A QQ login is a number.
            DeValue::Integer(number) => visitor.visit_string(number.to_string()),
            _ => self.expected("text in quotes"),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        self.deserialize_string(visitor)
    }

    /// A struct's keys come this way. A map's keys are the operator's own words, and come as strings.
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        self.text().map_or_else(|| self.expected("a key"), |key| visitor.visit_string(plain_key(key)))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        keywords: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mistake> {
        let Some(typed) = self.text() else { return self.expected(format!("one of {}", keywords.join(", "))) };
        let keyword = keywords.iter().copied().find(|keyword| plain_key(keyword) == plain_key(typed));
        visitor.visit_enum(StrDeserializer::new(keyword.unwrap_or(typed)))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        if self.0.get_ref().is_array() { self.deserialize_any(visitor) } else { self.expected("a list in [brackets]") }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match self.0.get_ref() {
            DeValue::Table(_) => self.deserialize_any(visitor),
            DeValue::Array(_) => self.expected("one table; write its name in single [brackets]"),
            _ => self.expected("a table of keys"),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mistake> {
        self.deserialize_map(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! { i8 i16 char bytes byte_buf unit unit_struct tuple tuple_struct ignored_any }
}

fn read<'de, S: DeserializeSeed<'de>>(seed: S, value: Spanned<DeValue<'de>>) -> Result<S::Value, Mistake> {
    let span = value.span();
    seed.deserialize(Lenient(value)).map_err(|mistake| mistake.at(span))
}

struct Values<I>(I);

impl<'de, I: Iterator<Item = Spanned<DeValue<'de>>>> de::SeqAccess<'de> for Values<I> {
    type Error = Mistake;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Mistake> {
        self.0.next().map(|value| read(seed, value)).transpose()
    }
}

struct Keys<'de, I> {
    rest: I,
    /// That of the key which was read last.
    value: Option<Spanned<DeValue<'de>>>,
}

impl<'de, I: Iterator<Item = (Spanned<DeString<'de>>, Spanned<DeValue<'de>>)>> de::MapAccess<'de> for Keys<'de, I> {
    type Error = Mistake;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Mistake> {
        let Some((key, mut value)) = self.rest.next() else { return Ok(None) };
        if let DeValue::String(text) = value.get_mut()
            && NAMING_KEYS.iter().any(|end| plain_key(key.get_ref()).ends_with(end))
        {
            *text = text.trim().to_owned().into();
        }
        self.value = Some(value);
        read(seed, Spanned::new(key.span(), DeValue::String(key.into_inner()))).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mistake> {
        read(seed, self.value.take().ok_or_else(|| Mistake::custom("a value has no key"))?)
    }
}
