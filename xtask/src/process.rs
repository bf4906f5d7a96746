//! Child processes that cannot outlive us, and that see none of the user's credentials.

use std::fs::File;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process, kill_process_group, set_parent_process_death_signal};

/// A command with an empty environment and `home` as its home.
pub fn isolated(program: impl AsRef<Path>, home: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("HOME", home).env("PATH", "/usr/bin:/bin").env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

/// Starts a child that the kernel kills when this process ends, however it ends.
pub fn spawn(mut command: Command) -> Result<Child> {
    type Job = (Command, mpsc::Sender<Result<Child>>);
    // The signal is tied to the thread that forked, so one lasting thread forks them all.
    static SPAWNER: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (sender, jobs) = mpsc::channel::<Job>();
        std::thread::spawn(move || {
            for (mut command, reply) in jobs {
                let _ = reply
                    .send(command.spawn().with_context(|| format!("starting {}", command.get_program().display())));
            }
        });
        sender
    });
    #[allow(unsafe_code)]
    // SAFETY: the closure makes one system call and touches no memory.
    unsafe {
        command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?));
    }
    let (reply, child) = mpsc::channel();
    SPAWNER.send((command, reply)).ok().context("the spawning thread has ended")?;
    child.recv()?
}

/// Runs a command on the user's terminal.
pub fn run(command: Command) -> Result<()> {
    let name = command.get_program().display().to_string();
    let status = spawn(command)?.wait()?;
    ensure!(status.success(), "{name} failed: {status}");
    Ok(())
}

/// What a command prints. One that hangs is killed, and the error has what it had printed.
pub fn output(command: Command, input: &[u8]) -> Result<Output> {
    output_within(crate::longest_wait(), command, input)
}

fn output_within(limit: Duration, mut command: Command, input: &[u8]) -> Result<Output> {
    let described = describe(&command);
    // It gets a group of its own, so that a shell's children can be killed with it.
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child = spawn(command)?;
    let group = Pid::from_child(&child);
    let mut stdin = child.stdin.take().context("no pipe to the child")?;
    std::thread::scope(|scope| {
        let (sender, ended) = mpsc::channel();
        scope.spawn(move || stdin.write_all(input));
        scope.spawn(move || sender.send(child.wait_with_output()));
        if let Ok(output) = ended.recv_timeout(limit) {
            return Ok(output?);
        }
        kill_process_group(group, Signal::KILL)?;
        let output = ended.recv()??;
        let printed = [output.stdout, output.stderr].concat();
        bail!("gave up waiting for {described}, which had printed: {}", String::from_utf8_lossy(&printed))
    })
}

fn describe(command: &Command) -> String {
    format!("{} {:?}", command.get_program().display(), command.get_args().collect::<Vec<_>>())
}

/// The standard output of a command that must succeed.
pub fn capture(command: Command, input: &[u8]) -> Result<String> {
    let described = describe(&command);
    let output = output(command, input)?;
    ensure!(output.status.success(), "{described} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// A server, killed when dropped.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    pub fn start(mut command: Command, log: PathBuf) -> Result<Self> {
        let file = File::options().create(true).append(true).open(&log)?;
        // A group of its own, so that Ctrl-C reaches us first and we end it in order.
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).process_group(0);
        Ok(Self { child: spawn(command)?, log })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub fn wait(&mut self) -> Result<ExitStatus> {
        crate::wait_for("a server to end", || self.child.try_wait()?.context("it is still running"))
    }

    /// The most resident memory that it has had, in MiB.
    pub fn peak_memory(&self) -> Result<f64> {
        self.mebibytes("VmHWM:")
    }

    pub fn memory(&self) -> Result<f64> {
        self.mebibytes("VmRSS:")
    }

    fn mebibytes(&self, field: &str) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix(field)).context("the process has ended")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.)
    }

    pub fn open_files(&self) -> Result<usize> {
        Ok(std::fs::read_dir(format!("/proc/{}/fd", self.id()))?.count())
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn end_of_log(&self) -> String {
        let log = self.log();
        log[log.ceil_char_boundary(log.len().saturating_sub(4000))..].to_owned()
    }

    /// Waits for `ready`, and gives up at once if the server ends.
    pub fn wait_until(&mut self, what: &str, mut ready: impl FnMut() -> Result<()>) -> Result<()> {
        let ended = crate::wait_for(what, || {
            self.child.try_wait()?.map_or_else(|| ready().map(|()| None), |status| Ok(Some(status)))
        });
        match ended {
            Ok(None) => Ok(()),
            Ok(Some(status)) => bail!("{what} ended early with {status}. Its log ends:\n{}", self.end_of_log()),
            Err(error) => bail!("{error:#}\nIts log ends:\n{}", self.end_of_log()),
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A free port below the range that the kernel gives to outgoing connections, never the same twice.
pub fn free_port() -> Result<u16> {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidate =
        || (10_000 + (std::process::id() % 40 * 500 + NEXT.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16;
    std::iter::repeat_with(candidate)
        .take(5000)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .context("no free port")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_hangs_is_killed_with_its_children() {
        let mut shell = isolated("sh", Path::new("/nonexistent"));
        shell.args(["-c", "sleep 3600 | cat"]);
        let error = output_within(Duration::from_millis(100), shell, b"").unwrap_err();
        assert!(error.to_string().starts_with("gave up waiting for sh"), "{error}");
    }
}
