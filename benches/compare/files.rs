//! How `check` grows with the number of files.

use serde_json::json;

use crate::harness::*;
use crate::measure::{Table, median, milliseconds};

pub fn run(table: &mut Table) {
    let folders = [1000, 10_000].map(|files| {
        let folder = tempfile::tempdir().unwrap();
        for n in 0..files {
            // A trusted namespace, since 10,000 entries are more than tenants get.
            let manifest = config_map(&format!("kube-system/f{n}"), json!({"mapRoles": role(&format!("r{n}"), "g")}));
            std::fs::write(folder.path().join(format!("{n}.yaml")), serde_yaml::to_string(&manifest).unwrap()).unwrap();
        }
        folder
    });
    let rounds: Vec<_> = (0..15)
        .map(|_| {
            folders
                .each_ref()
                .map(|folder| milliseconds(|| _ = mergegate(&["check", folder.path().to_str().unwrap()], "").ok()))
        })
        .collect();
    let [few, many] = [0, 1].map(|index| median(rounds.iter().map(|round| round[index])));
    table.row(
        "`check` on 10,000 files, beside 1,000",
        format!("{many:.0} ms against {few:.0} ms: {:.1} times", many / few),
        "at most 12 times",
        many <= 12. * few,
    );
}
