/// A review makes hundreds of small allocations, which cost an eighth of its time with glibc's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Merges that follow each other would otherwise add up in the peak of resident memory.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    mergegate::run()
}
