//! A connection that is read one whole, mended response at a time.
//!
//! async-imap reads the greeting and the login itself, through `AsyncRead`, and must not see what its parser would
//! panic at either.

use std::fmt::{self, Debug};
use std::io::{self, Cursor};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::framing::{self, Framing};

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for T {}

pub struct Responses {
    stream: Box<dyn Stream>,
    framing: Framing,
    /// The response that `AsyncRead` is handing out.
    current: Cursor<Vec<u8>>,
}

impl Responses {
    pub fn new(stream: impl Stream + 'static) -> Self {
        Self { stream: Box::new(stream), framing: Framing::default(), current: Cursor::default() }
    }

    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> io::Result<Vec<u8>> {
        let mut response = self.framing.next(&mut self.stream).await?;
        framing::mend(&mut response);
        Ok(response)
    }

    /// Drops whatever has been read ahead.
    pub fn into_stream(self) -> Box<dyn Stream> {
        self.stream
    }
}

impl AsyncRead for Responses {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.current.position() >= self.current.get_ref().len() as u64 {
            let response = ready!(pin!(self.next()).poll(cx))?;
            self.current = Cursor::new(response);
        }
        Pin::new(&mut self.current).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Responses {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

/// The buffers hold mail, so they are not shown.
impl Debug for Responses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responses").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn a_login_passes_although_text_follows_each_code_without_a_space() {
        let (mut server, stream) = tokio::io::duplex(1024);
        let said = "* OK [CAPABILITY IMAP4rev1]欢迎\r\nA0001 OK [ALERT]成功\r\n* 3 EXISTS\r\n";
        server.write_all(said.as_bytes()).await.unwrap();

        let mut client = async_imap::Client::new(Responses::new(stream));
        assert!(client.read_response().await.unwrap().is_some());
        let mut connection = client.login("sam", "secret").await.map_err(|(error, _)| error).unwrap();
        assert_eq!(connection.get_mut().next().await.unwrap(), b"* 3 EXISTS\r\n");
    }
}
