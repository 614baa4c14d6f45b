//! Work on a file system, which can hang as a network can.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

/// A thread that hangs cannot be ended. Without a limit, one dead mount would use up those that the store needs.
const THREADS: usize = 4;

pub struct Disk {
    threads: Arc<Semaphore>,
    deadline: Duration,
}

impl Default for Disk {
    fn default() -> Self {
        Self::new(Duration::from_secs(120))
    }
}

impl Disk {
    pub fn new(deadline: Duration) -> Self {
        Self { threads: Arc::new(Semaphore::new(THREADS)), deadline }
    }

    /// Does `work` off the async threads.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
        let working = async {
            let thread = self.threads.clone().acquire_owned().await;
            tokio::task::spawn_blocking(move || (work(), thread).0).await?
        };
        tokio::time::timeout(self.deadline, working).await?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_hangs_is_given_up_and_keeps_only_a_few_threads() {
        let (disk, mount) = (Disk::new(Duration::from_millis(20)), Arc::new(tokio::sync::RwLock::new(())));
        let hung = mount.write().await;
        for _ in 0..3 * THREADS {
            let mount = mount.clone();
            let read = move || {
                drop(mount.blocking_read());
                Ok(())
            };
            assert_eq!(disk.run(read).await.unwrap_err().kind(), io::ErrorKind::TimedOut);
        }
        assert_eq!(Arc::strong_count(&mount), 1 + THREADS);

        drop(hung);
        Disk { deadline: Duration::from_secs(60), ..disk }.run(|| Ok(())).await.unwrap();
    }
}
