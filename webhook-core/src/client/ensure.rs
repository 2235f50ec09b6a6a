//! Leaves exactly one endpoint at a URL, however often and from however many instances it runs.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use url::Url;

use super::{Api, Created, EndpointInfo, Endpoints, Error, ErrorKind};
use crate::secret::unwrap_pasted;

/// The query parameter that gives a replacement a URL of its own.
const VERSION: &str = "v";
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const MAX_PAUSES: usize = 6;

/// What [`Endpoints::ensure_endpoint`] found or did.
#[derive(Debug)]
#[must_use = "a new endpoint's secret is shown only here"]
pub enum Ensured<P: Api> {
    /// There was none, and it was created. Store its secret now.
    Created(Created<P>),
    /// It exists as asked.
    Exists(P::Endpoint),
    /// It exists, and receives nothing.
    Disabled(P::Endpoint),
    /// It exists, for other events than those asked.
    OtherEvents(P::Endpoint),
}

pub(super) async fn ensure<P: Api>(
    client: &(impl Endpoints<P> + ?Sized),
    url: &str,
    events: &P::Events,
) -> Result<Ensured<P>, Error> {
    let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_jitter();
    let mut pauses = pauses.with_max_times(MAX_PAUSES).build();
    loop {
        if let Some(found) = find(client, url, events).await? {
            return Ok(found);
        }
        let created = match client.create_endpoint(url, events.clone()).await {
            // Another instance of the same deploy got there first.
            Err(error) if error.kind() == ErrorKind::Conflict => {
                return find(client, url, events).await?.ok_or(error);
            }
            result => result?,
        };
        if P::REFUSES_REPEATED_URL {
            return Ok(Ensured::Created(created));
        }
        match withdraw_if_repeated(client, url, events, &created.id).await {
            Ok(true) => {}
            Ok(false) => return Ok(Ensured::Created(created)),
            // Failing now would lose the secret of an endpoint that is probably there.
            Err(error) => {
                tracing::warn!(provider = P::NAME, %error, "the new endpoint may be a second one: check the list");
                return Ok(Ensured::Created(created));
            }
        }
        let pause = pauses.next().ok_or_else(|| {
            let advice = "other instances kept creating this endpoint too: run it again";
            Error::new(ErrorKind::Conflict, advice)
        })?;
        tokio::time::sleep(pause).await;
    }
}

/// Deletes our new endpoint if the URL has another, and says whether it did.
///
/// No rule such as "the oldest stays" is safe: times tie, and the other instance may have looked
/// before ours existed, and kept its own. If both withdraw, a random pause decides who is first.
async fn withdraw_if_repeated<P: Api>(
    client: &(impl Endpoints<P> + ?Sized),
    url: &str,
    events: &P::Events,
    ours: &P::EndpointId,
) -> Result<bool, Error> {
    let is_repeated = matching(client, url, events).await?.iter().any(|other| other.id() != ours);
    if is_repeated {
        client.delete_endpoint(ours).await?;
    }
    Ok(is_repeated)
}

async fn find<P: Api>(
    client: &(impl Endpoints<P> + ?Sized),
    url: &str,
    events: &P::Events,
) -> Result<Option<Ensured<P>>, Error> {
    let has_events = |endpoint: &P::Endpoint| endpoint.events() == Some(events);
    let endpoints = matching(client, url, events).await?.into_iter();
    let best = endpoints.max_by_key(|it| (it.is_active(), has_events(it), it.created_at()));
    Ok(best.map(|endpoint| match (endpoint.is_active(), has_events(&endpoint)) {
        (false, _) => Ensured::Disabled(endpoint),
        (true, false) => Ensured::OtherEvents(endpoint),
        (true, true) => Ensured::Exists(endpoint),
    }))
}

async fn matching<P: Api>(
    client: &(impl Endpoints<P> + ?Sized),
    url: &str,
    events: &P::Events,
) -> Result<Vec<P::Endpoint>, Error> {
    let mut endpoints = client.endpoints().to_vec().await?;
    endpoints.retain(|endpoint| {
        stands_for(endpoint.url(), url)
            && (endpoint.events() == Some(events) || !P::ENDPOINT_PER_EVENT_KIND)
    });
    Ok(endpoints)
}

/// Whether `registered` is `asked`, or a later version of it.
fn stands_for(registered: &str, asked: &str) -> bool {
    let (Some((registered, version)), Some((asked, least))) =
        (split_version(registered), split_version(asked))
    else {
        return false;
    };
    // The length comes first, so that 10 is later than 9.
    registered == asked && (version.len(), version) >= (least.len(), least)
}

/// The URL without its version, and that version, which is empty if there is none.
fn split_version(url: &str) -> Option<(Url, String)> {
    let mut url = Url::parse(unwrap_pasted(url)).ok()?;
    let (mut versions, others): (Vec<_>, Vec<_>) =
        url.query_pairs().into_owned().partition(|(name, _)| name == VERSION);
    url.query_pairs_mut().clear().extend_pairs(others);
    Some((url, versions.pop().unwrap_or_default().1))
}
