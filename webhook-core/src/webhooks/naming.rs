//! Writing a source down, so that a name has one account and an account has one name.
//!
//! Payments are told apart within a name, so an account with two would have each fulfilled twice.

use super::{
    Webhooks, WebhooksError,
    sources::{Wanted, no_client},
};
use crate::{
    inbox::{Namesake, OurEndpoint, Phase, Record, SourceRow},
    source::random_bytes,
};

const SAME_ACCOUNT: &str =
    "it has the same account, whose payments would be fulfilled twice. Use its name";
const OTHER_ACCOUNT: &str =
    "it has this name, and another account. Choose another name, or remove it if it has no events";
const EARLIER_NAME: &str = "it has events, and may be your client's account under an earlier name. \
    Before `run`, give `add_source` that name if it is, and the provider's name if it is not";
const SECRET_VARIABLE: &str = "the `*_WEBHOOK_SECRET` variable would store its events under the provider's name too. \
    Unset that, and adopt the endpoint under the source's name. For another account, use `manual_source`";

impl Webhooks {
    /// Writes down the sources that the builder's clients and verifiers stand for.
    pub(super) async fn put_own_sources(&self) -> Result<(), WebhooksError> {
        for wanted in &self.0.own_sources {
            self.put(wanted, &self.new_row(wanted)?, None).await?;
        }
        Ok(())
    }

    /// Manual sources receive before they are written down, so they are checked before that.
    pub(super) async fn check_manual_sources(&self) -> Result<(), WebhooksError> {
        for wanted in self.0.own_sources.iter().filter(|it| it.phase == Phase::Manual) {
            let new = self.new_row(wanted)?;
            self.decide(wanted, &new, |rows| reconcile(wanted, &new, None, rows).map(|_| None))
                .await?;
        }
        Ok(())
    }

    pub(super) async fn put(
        &self,
        wanted: &Wanted,
        new: &SourceRow,
        adopted: Option<OurEndpoint>,
    ) -> Result<(), WebhooksError> {
        self.decide(wanted, new, |rows| reconcile(wanted, new, adopted, rows)).await
    }

    async fn decide(
        &self,
        wanted: &Wanted,
        new: &SourceRow,
        row_to_save: impl FnOnce(Vec<Namesake>) -> Result<Option<SourceRow>, WebhooksError>,
    ) -> Result<(), WebhooksError> {
        let store = self.0.inbox.store();
        // A `Receiver` leaves no account on record, so only the application can tell whose its
        // events are. Naming this source after the provider says that they are another's.
        let is_clients = self.0.clients[wanted.provider].account.as_ref() == Some(&new.account);
        if (wanted.is_implied || (is_clients && wanted.name != wanted.provider))
            && let Some(earlier) = store.predecessor_of(new).await?
        {
            return Err(conflict(wanted, &earlier, EARLIER_NAME));
        }
        store.put_source([wanted.provider, &new.name, &new.account], row_to_save).await
    }

    pub(super) fn new_row(&self, wanted: &Wanted) -> Result<SourceRow, WebhooksError> {
        let clients = self.0.clients.get(wanted.provider);
        let of_client = clients.ok_or_else(|| no_client(wanted.provider))?.account.clone();
        // An endpoint that is made by hand needs no account, and must not be taken for another's.
        let unknown = (wanted.phase == Phase::Manual).then(|| unknown_account(&wanted.name));
        let account = wanted.account.clone().or(of_client).or(unknown);
        let Some(account) = account.filter(|_| wanted.account.as_deref() != Some("")) else {
            return Err(WebhooksError::Config(format!(
                "the {} source needs an account: call `Source::account`",
                wanted.provider
            )));
        };
        let is_storable = |text: &str| self.0.inbox.store().storable(text) == text;
        if wanted.name.is_empty() || !is_storable(&wanted.name) || !is_storable(&account) {
            return Err(WebhooksError::Config(
                "a source needs a name, and it and its account must be at most 512 bytes of text"
                    .into(),
            ));
        }
        let record = Record {
            token: const_hex::encode(random_bytes::<8>()),
            phase: wanted.phase,
            asked_at: self.0.clock.now().as_millisecond(),
            ..Record::default()
        };
        Ok(SourceRow {
            provider: wanted.provider.into(),
            name: wanted.name.clone(),
            account,
            revision: 0,
            record,
        })
    }
}

fn unknown_account(name: &str) -> String {
    format!("(that of {name})")
}

fn conflict(wanted: &Wanted, existing: &str, why: &'static str) -> WebhooksError {
    let is_variable = wanted.is_implied && wanted.phase == Phase::Manual;
    WebhooksError::SourceConflict {
        provider: wanted.provider.into(),
        existing: existing.into(),
        why: if is_variable && existing != wanted.name { SECRET_VARIABLE } else { why },
    }
}

/// The row to save, if one is needed for `new` to exist.
fn reconcile(
    wanted: &Wanted,
    new: &SourceRow,
    adopted: Option<OurEndpoint>,
    existing: Vec<Namesake>,
) -> Result<Option<SourceRow>, WebhooksError> {
    let (mut same, others): (Vec<_>, Vec<_>) =
        existing.into_iter().partition(|it| it.row.name == new.name);
    match others.iter().find(|it| it.has_events || it.row.record.phase != Phase::Removed) {
        Some(_) if wanted.is_implied && wanted.phase == Phase::Managed => return Ok(None),
        Some(other) => return Err(conflict(wanted, &other.row.name, SAME_ACCOUNT)),
        None => {}
    }
    let before = same.pop();
    let mut row = before.as_ref().map_or(new, |it| &it.row).clone();
    let has_endpoints = !(row.record.endpoints.is_empty() && row.record.adopted.is_empty());
    let has_events = before.as_ref().is_some_and(|it| it.has_events);
    let are_both_known = ![&row.account, &new.account].contains(&&unknown_account(&row.name));
    let keeps_account =
        (has_events && are_both_known) || (has_endpoints && wanted.phase == Phase::Managed);
    if keeps_account && row.account != new.account {
        return Err(conflict(wanted, &row.name, OTHER_ACCOUNT));
    }
    if !has_endpoints {
        if row.record.phase != new.record.phase {
            row.record.asked_at = new.record.asked_at;
        }
        (row.account, row.record.phase) = (new.account.clone(), new.record.phase);
    } else if wanted.phase == Phase::Managed {
        row.record.phase = Phase::Managed;
    }
    if let Some(endpoint) = adopted {
        let adoption = (endpoint.id.clone().unwrap_or_default(), endpoint.url.clone());
        if !row.record.adopted.contains(&adoption) {
            row.record.adopted.push(adoption);
            row.record.endpoints.insert(0, endpoint);
        }
    }
    Ok(Some(row).filter(|row| before.is_none_or(|it| it.row != *row)))
}
