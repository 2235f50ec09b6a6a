//! `Verifier::from_env`. Setting a variable needs `unsafe`, so each case runs in a child process.

use std::{env, ffi::OsStr, process::Command, thread};

use webhook_core::signature::Verifier;

use crate::fixture::*;

for_each_provider!(the_variable_is_read);

const IS_CHILD: &str = "VERIFY_TEST_CHILD";

/// Which of the three secrets a verifier from the environment accepts, or why there is none.
fn report<P: Fixture>() -> String {
    match Verifier::<P>::from_env().map(stopped) {
        Ok(verifier) => {
            let secrets = [SECRET, SECOND_SECRET, THIRD_SECRET];
            format!("{:?}", secrets.map(|secret| outcome(&verifier, secret, NOW).is_ok()))
        }
        Err(error) => error.to_string(),
    }
}

/// Runs the current test again, with the provider's variable set to `value`.
fn report_of_child<P: Fixture>(value: Option<&OsStr>) -> String {
    let output = Command::new(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
        .env(IS_CHILD, "1")
        .env_remove(P::VARIABLE)
        .envs(value.map(|value| (P::VARIABLE, value)))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn the_variable_is_read<P: Fixture>() {
    if env::var_os(IS_CHILD).is_some() {
        return eprint!("{}", report::<P>());
    }
    let with = |pattern: &str| {
        let value = pattern.replace('@', SECRET).replace('#', SECOND_SECRET);
        report_of_child::<P>(Some(value.as_ref()))
    };

    assert_eq!(with("@\r\n"), "[true, false, false]");
    for two in ["@ #", " @\t\n#\n", "\"@ #\"", "'@' '#'", "“@” “#”", "\u{feff}\n\"@\" \"#\""]
    {
        assert_eq!(with(two), "[true, true, false]", "{two:?}");
    }

    let commented = report_of_child::<P>(Some(format!("{SECRET} # {SECOND_SECRET}").as_ref()));
    assert_eq!(commented, "[true, false, false]");
    assert_says(
        &with("@ TODO"),
        &format!("{}: secret 2 of 2: the webhook secret is too short", P::VARIABLE),
    );

    for unset in [report_of_child::<P>(None), with(""), with(" \n"), with("\"\"")] {
        assert_says(&unset, &format!("{} is not set", P::VARIABLE));
    }

    let flawed = with("@, #");
    assert_says(&flawed, P::VARIABLE);
    assert_says(&flawed, "comma");
    assert!(!flawed.contains(&SECRET[6..14]), "{flawed}");

    #[cfg(unix)]
    {
        let not_text = std::os::unix::ffi::OsStrExt::from_bytes(b"\xff\xfewhsec_AAAA");
        assert_says(&report_of_child::<P>(Some(not_text)), "UTF-8");
    }
}
