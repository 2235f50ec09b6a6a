//! What can be asked of a source. The application carries it out.

use webhook_core::inbox::{Inbox, InboxError, SecretId, SourceName};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Request {
    Pause,
    Resume,
    Rotate,
    RotateLeaked,
    CatchUp,
    Dismiss,
}

impl Request {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let all = [
            Self::Pause,
            Self::Resume,
            Self::Rotate,
            Self::RotateLeaked,
            Self::CatchUp,
            Self::Dismiss,
        ];
        all.into_iter().find(|request| request.name() == name)
    }

    /// As in the audit trail.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Pause => "pause",
            Self::Resume => "resume",
            Self::Rotate => "rotate",
            Self::RotateLeaked => "rotate_leaked",
            Self::CatchUp => "catch_up",
            Self::Dismiss => "dismiss",
        }
    }

    /// Gives the secrets that are no longer trusted.
    pub(crate) async fn make(
        self,
        inbox: &Inbox,
        source: SourceName,
    ) -> Result<Vec<SecretId>, InboxError> {
        match self {
            Self::RotateLeaked => return inbox.rotate_leaked(source).await,
            Self::Pause => inbox.pause(source).await?,
            Self::Resume => inbox.resume(source).await?,
            Self::Rotate => inbox.rotate(source).await?,
            Self::CatchUp => inbox.request_catch_up(source).await?,
            Self::Dismiss => inbox.dismiss_unchecked(source).await?,
        }
        Ok(Vec::new())
    }

    /// What has become of the source.
    pub(crate) fn outcome(self) -> &'static str {
        match self {
            Self::Pause => "Handling stops within a few seconds. Its events are still received.",
            Self::Resume => "Its events are handled again.",
            Self::Rotate => "The running application will replace its secret, and lose no event.",
            Self::RotateLeaked => {
                "Its secrets are no longer trusted. The running application will replace them and catch up."
            }
            Self::CatchUp => "The running application will look for what it has missed.",
            Self::Dismiss => "What catching up left to a person is cleared.",
        }
    }
}
