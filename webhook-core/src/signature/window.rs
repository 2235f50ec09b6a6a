use std::time::Duration;

use http::HeaderName;

use super::AuthError;

const YEAR_SECONDS: u64 = 365 * 24 * 60 * 60;

/// Reads a Unix time, and refuses it if it is more than `tolerance` from `now`.
#[inline]
pub(super) fn check(
    digits: &[u8],
    header: &'static HeaderName,
    now: i64,
    tolerance: Duration,
) -> Result<i64, AuthError> {
    let signed_at = read_seconds(digits).ok_or_else(|| AuthError::MalformedHeader {
        name: header.as_str(),
        problem: "has a timestamp that is not a whole number of seconds",
    })?;
    let distance = Duration::from_secs(signed_at.abs_diff(now));
    if distance <= tolerance {
        Ok(signed_at)
    } else if signed_at < now {
        Err(AuthError::Stale { age: distance, tolerance })
    } else {
        let looks_like_milliseconds = (signed_at / 1000).abs_diff(now) < YEAR_SECONDS;
        Err(AuthError::Future { ahead: distance, tolerance, looks_like_milliseconds })
    }
}

#[inline]
fn read_seconds(digits: &[u8]) -> Option<i64> {
    // `parse` alone would take a leading `+`.
    str::from_utf8(digits).ok().filter(|text| !text.starts_with('+'))?.parse().ok()
}
