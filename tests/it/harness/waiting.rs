//! Waits for what the server does in the background. When a wait fails, `Cluster` prints the end of the server's log.

/// Waits until `actual` gives `expected`.
#[track_caller]
pub fn eventually<T: PartialEq<E> + std::fmt::Debug, E: std::fmt::Debug>(mut actual: impl FnMut() -> T, expected: E) {
    wait(|| {
        let actual = actual();
        anyhow::ensure!(actual == expected, "{actual:#?} is not {expected:#?}");
        Ok(())
    });
}

/// Waits until `actual` holds `part`.
#[track_caller]
pub fn eventually_holds(mut actual: impl FnMut() -> String, part: &str) {
    wait(|| {
        let text = actual();
        anyhow::ensure!(text.contains(part), "no {part:?} in:\n{text}");
        Ok(())
    });
}

#[track_caller]
fn wait(attempt: impl FnMut() -> anyhow::Result<()>) {
    if let Err(error) = xtask::wait_for("a change", attempt) {
        panic!("{error}");
    }
}
