//! Shares threads and memory fairly: queues for each namespace, blocking work, and tasks that come and go.

mod allocator;
mod lanes;
mod supervisor;
mod threads;
mod timers;

pub use allocator::{release_at_once, reusing_memory};
pub use lanes::Lanes;
pub use supervisor::Tasks;
pub use threads::{Turn, in_turn, off_thread, rest_after, try_off_thread};
pub use timers::timer;
