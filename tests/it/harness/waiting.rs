//! Waits for what the server does in the background.

/// Waits until `actual` gives `expected`.
#[track_caller]
pub fn eventually<T: PartialEq<E> + std::fmt::Debug, E: std::fmt::Debug>(mut actual: impl FnMut() -> T, expected: E) {
    xtask::wait_for("a change", || {
        let actual = actual();
        anyhow::ensure!(actual == expected, "{actual:#?} is not {expected:#?}");
        Ok(())
    })
    .unwrap();
}

/// Waits until `actual` holds `part`.
#[track_caller]
pub fn eventually_holds(mut actual: impl FnMut() -> String, part: &str) {
    eventually(
        || Some(actual()).filter(|text| !text.contains(part)).map(|text| format!("no {part:?} in {text}")),
        None::<String>,
    );
}
