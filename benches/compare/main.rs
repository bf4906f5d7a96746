//! `cargo xtask bench`: measures the release build and prints the table in docs/reference/performance.md.

mod access_entries;
mod admission;
mod ceiling;
mod cluster;
mod company;
#[allow(dead_code)]
#[path = "../../tests/it/costly.rs"]
mod costly;
mod files;
#[allow(dead_code)]
#[path = "../../tests/it/harness/mod.rs"]
mod harness;
mod latency;
mod measure;
mod merges;
mod peers;
mod reviews;
mod teams;
mod tenant_schema;
mod tenants;

use std::process::ExitCode;
use std::time::Duration;

type Part = fn(&mut measure::Table);

const PARTS: [(&str, Part); 12] = [
    ("admission", admission::run),
    ("teams", teams::run),
    ("company", company::run),
    ("latency", latency::run),
    ("burst", cluster::burst),
    ("idle", cluster::idle),
    ("unrelated", cluster::unrelated),
    ("check", files::run),
    ("merges", merges::run),
    ("tenants", tenants::run),
    ("tenant-schema", tenant_schema::run),
    ("access-entries", access_entries::run),
];

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [mode, port, folder] = arguments.as_slice()
        && mode == "ceiling"
    {
        ceiling::serve(port.parse().unwrap(), folder.as_ref());
    }
    if !arguments.iter().all(|argument| PARTS.iter().any(|(name, _)| name == argument)) {
        eprintln!("the parts are {:?}", PARTS.map(|(name, _)| name));
        return ExitCode::FAILURE;
    }
    xtask::set_longest_wait(Duration::from_secs(600));
    let mut table = measure::Table::default();
    println!("| Measure | Result | Target | Met |\n|---|---|---|---|");
    PARTS
        .iter()
        .filter(|(name, _)| arguments.is_empty() || arguments.iter().any(|argument| argument == name))
        .for_each(|(_, part)| part(&mut table));
    ExitCode::from(u8::from(table.missed))
}
