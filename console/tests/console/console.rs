//! The binary, as a person runs it.

use std::process::Stdio;

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, Command},
};

use crate::support::Database;

pub(crate) struct Console(pub(crate) String);

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Ran {
    /// Checks its exit code, and that it printed each of `texts`, in this order.
    #[track_caller]
    pub(crate) fn says(&self, code: i32, texts: &[&str]) -> &Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        assert_in_order(if code == 2 { &self.err } else { &self.out }, texts);
        self
    }
}

#[track_caller]
pub(crate) fn assert_in_order(whole: &str, texts: &[&str]) {
    texts.iter().fold(whole, |rest, text| {
        rest.split_once(text).unwrap_or_else(|| panic!("no {text:?} in its place in:\n{whole}")).1
    });
}

impl Console {
    pub(crate) fn on(database: &Database) -> Self {
        Self(database.url.clone())
    }

    /// The words of `line` are its arguments, in which `_~_` stands for a space.
    fn start(&self, line: &str) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_webhook-console"));
        command
            .args(line.split(' ').map(|word| word.replace("_~_", " ")))
            .env("DATABASE_URL", &self.0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.kill_on_drop(true).spawn().unwrap()
    }

    pub(crate) async fn run(&self, line: &str) -> Ran {
        self.answer(line, "").await
    }

    pub(crate) async fn answer(&self, line: &str, typed: &str) -> Ran {
        let mut child = self.start(line);
        child.stdin.take().unwrap().write_all(typed.as_bytes()).await.unwrap();
        let output = child.wait_with_output().await.unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code().unwrap(), out, err }
    }

    pub(crate) async fn json(&self, line: &str) -> Value {
        let ran = self.run(&format!("{line} --json")).await;
        ran.out.parse().unwrap_or_else(|error| panic!("{error}: {ran:?}"))
    }

    /// The page's URL, which works until the child is dropped.
    pub(crate) async fn ui(&self) -> (String, Child) {
        let mut child = self.start("ui --as ana");
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        (lines.next_line().await.unwrap().unwrap(), child)
    }
}
