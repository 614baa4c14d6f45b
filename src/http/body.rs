//! Reading a request's body within a size, a deadline and a shared budget of memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::error::{Error, Result};

const DEADLINE: Duration = Duration::from_secs(30);
/// Room for this much is made at once, uncharged.
const USUAL: u64 = 32 << 10;

/// `budget` counts bytes. They are charged as they arrive, so merely announcing a large body takes none from others.
pub async fn read(mut body: Body, limit: usize, budget: &Semaphore) -> Result<(Vec<u8>, SemaphorePermit<'_>)> {
    if body.size_hint().lower() > limit as u64 {
        return Err(Error::TooLarge { limit });
    }
    let charge = |bytes: usize| budget.try_acquire_many(bytes as u32).map_err(|_| Error::Busy);
    let reading = async {
        let (mut bytes, mut held) = (Vec::with_capacity(USUAL.min(body.size_hint().lower()) as usize), charge(0)?);
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame.map_err(|_| Error::malformed("the body broke off"))?.into_data() else { continue };
            if bytes.len() + chunk.len() > limit {
                return Err(Error::TooLarge { limit });
            }
            held.merge(charge(chunk.len())?);
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, held))
    };
    tokio::time::timeout(DEADLINE, reading).await.map_err(|_| Error::TooSlow)?
}
