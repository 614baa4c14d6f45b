//! Lists come oldest first, in pages. A page begins after an item, so new items shift nothing.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::http::extract::Count;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Limit {
    /// The most items in the page.
    #[param(value_type = Option<u64>, minimum = 1, maximum = 500, default = 100)]
    limit: Option<Count<500>>,
}

impl Limit {
    /// One more than a page, which shows whether another page follows.
    pub fn to_read(&self) -> usize {
        self.limit.map_or(100, |limit| limit.0 as usize) + 1
    }

    /// Cuts what was read to a page. Returns the page's last item if another page follows.
    pub fn cut<'i, T>(&self, items: &'i mut Vec<T>) -> Option<&'i T> {
        items.get(self.to_read() - 1)?;
        items.pop();
        items.last()
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct After {
    /// The `next` of the page before.
    #[serde(default, deserialize_with = "seq")]
    pub after: u64,
}

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    items: Vec<T>,
    /// The `after` of the next page; null on the last.
    next: Option<u64>,
}

impl<T> Page<T> {
    pub fn new(mut items: Vec<T>, limit: &Limit, seq: fn(&T) -> u64) -> Self {
        Self { next: limit.cut(&mut items).map(seq), items }
    }
}

/// The document says `int64`, as the store does.
fn seq<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    i64::deserialize(deserializer)?.try_into().map_err(serde::de::Error::custom)
}
