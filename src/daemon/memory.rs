//! Giving freed memory back to the system. glibc keeps it, so a daemon would stay as large as its largest batch.

#[cfg(target_env = "gnu")]
pub fn give_back() {
    // SAFETY: it takes no pointer and is thread-safe. No safe interface to it exists.
    unsafe { libc::malloc_trim(0) };
}

#[cfg(not(target_env = "gnu"))]
pub fn give_back() {}
