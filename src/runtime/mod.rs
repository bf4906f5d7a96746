//! Shares threads and memory fairly: queues for each namespace, blocking work, and tasks that come and go.

mod allocator;
mod lanes;
mod off_thread;
mod rest;
mod supervisor;
mod timers;

pub use allocator::{release_at_once, reusing_memory};
pub use lanes::{Lanes, Turn};
pub use off_thread::off_thread;
pub use rest::rest_after;
pub use supervisor::Tasks;
pub use timers::timer;
