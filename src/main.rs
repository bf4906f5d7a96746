/// A review makes hundreds of small allocations, which cost an eighth of its time with glibc's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Freed memory goes back at once. Otherwise merges that follow each other add up in resident memory.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    mergegate::run()
}
