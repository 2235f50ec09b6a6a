//! The mock's API. Each route gives what goes in the envelope's `data`.

use std::sync::Arc;

use ::fluxis::Fluxis;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{API_KEY, API_SECRET, account_of, completed, uuid};
use crate::{
    Profile,
    mock::{Call, Endpoint, Refusal, Resource, World, check_url, refuse},
};

const TOKEN_LIFE: SignedDuration = SignedDuration::from_hours(1);

type Data = Result<Value, Refusal>;

pub(super) fn route(world: &mut World<Fluxis>, call: &Call<'_>) -> Data {
    let path = call.path();
    match (call.method(), path.strip_prefix(&["v1"]).unwrap_or_default()) {
        ("POST", ["auth", "token"]) => log_in(world, call),
        _ if !is_logged_in(world, call) => {
            refuse(401, "AK0001", "the token or the API key is not valid")
        }
        ("POST", ["account", account, "webhook"]) => create(world, call, account),
        ("GET", ["account", account, "webhook", "list"]) => Ok(world
            .endpoints
            .iter()
            .filter(|it| account_of(&it.details) == *account)
            .map(endpoint_json)
            .collect()),
        ("GET", ["account", account, "webhook", "logs"]) => page(world, call, logs(world, account)),
        (method, ["account", account, "webhook", id, action]) => {
            change(world, call, account, id, (method, action))
        }
        ("GET", ["pos", point_of_sale, "payment-request", id]) => match world.resource(id) {
            Some(request) if request.latest.get("data.point_of_sale_id") == point_of_sale => {
                Ok(payment_request_json(request))
            }
            _ => refuse(404, "NOT_FOUND", "there is no such payment request"),
        },
        ("GET", ["transactions"]) => page(world, call, transactions(world, call)),
        _ => refuse(404, "NOT_FOUND", "there is no such route"),
    }
}

/// A token holds its login's number and its expiry, so the mock need keep none.
fn log_in(world: &mut World<Fluxis>, call: &Call<'_>) -> Data {
    if call.field("api_key") != API_KEY || call.field("api_secret") != API_SECRET {
        return refuse(401, "AK0001", "invalid credentials");
    }
    world.own.logins += 1;
    let expiry = world.now + TOKEN_LIFE;
    Ok(
        json!({ "token": format!("token-{}-{}", world.own.logins, expiry.as_second()), "expired_at": Fluxis::write_time(expiry) }),
    )
}

fn is_logged_in(world: &World<Fluxis>, call: &Call<'_>) -> bool {
    let is_live = || {
        let (login, expiry) = call.bearer().strip_prefix("token-")?.split_once('-')?;
        let live_logins = world.own.revoked_logins + 1..=world.own.logins;
        Some(
            live_logins.contains(&login.parse().ok()?)
                && world.now.as_second() < expiry.parse().ok()?,
        )
    };
    call.header("x-fluxis-api-key") == API_KEY && is_live() == Some(true)
}

fn create(world: &mut World<Fluxis>, call: &Call<'_>, account: &str) -> Data {
    if !matches!(call.field("event_type"), "payment_request" | "incoming_transfer" | "refund") {
        return refuse(
            400,
            "INVALID_EVENT_TYPE",
            "event_type must be payment_request, incoming_transfer or refund",
        );
    }
    let is_rival =
        |it: &Endpoint| account_of(&it.details) == account && it.filter == call.field("event_type");
    if world.own.refuses_second_endpoints && world.endpoints.iter().any(is_rival) {
        return refuse(400, "WEBHOOK_EXISTS", "the account has a webhook for this event_type");
    }
    let endpoint = world.add_endpoint(call.field("url"), call.field("event_type").into())?;
    endpoint.details = json!({ "account_id": account, "description": call.field("description") });
    let mut data = endpoint_json(endpoint);
    data["secret"] = endpoint.secret.as_str().into();
    Ok(data)
}

fn change(
    world: &mut World<Fluxis>,
    call: &Call<'_>,
    account: &str,
    id: &str,
    action: (&str, &str),
) -> Data {
    let now = world.now;
    let endpoint =
        world.endpoint(|it| uuid(it.serial.into()) == id && account_of(&it.details) == account)?;
    let serial = endpoint.serial;
    match action {
        ("PUT", "url") => {
            check_url(call.field("url"))?;
            (endpoint.url, endpoint.updated_at) = (call.field("url").into(), now);
            return Ok(endpoint_json(endpoint));
        }
        ("PATCH", action @ ("activate" | "deactivate")) => {
            (endpoint.is_active, endpoint.updated_at) = (action == "activate", now)
        }
        ("DELETE", "delete") => world.remove_endpoint(serial),
        ("POST", "test") => world
            .queue(Arc::new(completed().reference("test").set("data.account_id", account)), serial),
        _ => return refuse(404, "NOT_FOUND", "there is no such route"),
    }
    Ok(json!({ "ok": true }))
}

fn page(world: &World<Fluxis>, call: &Call<'_>, entries: Vec<Value>) -> Data {
    let (Some(page), Some(size)) = (call.count("page")?, call.count("page_size")?) else {
        return refuse(400, "INVALID_QUERY", "page and page_size are required");
    };
    let (size, total) = (size.min(world.page_size), entries.len());
    let data: Vec<_> =
        entries.into_iter().skip((page - 1).saturating_mul(size)).take(size).collect();
    Ok(
        json!({ "data": data, "page": page, "page_size": size, "total": total, "total_pages": total.div_ceil(size) }),
    )
}

fn endpoint_json(endpoint: &Endpoint) -> Value {
    json!({
        "id": uuid(endpoint.serial.into()),
        "account_id": account_of(&endpoint.details),
        "event_type": endpoint.filter.as_str().unwrap_or("payment_request"),
        "url": endpoint.url,
        "description": endpoint.details["description"],
        "enabled": endpoint.is_active,
        "created_at": Fluxis::write_time(endpoint.created_at),
        "updated_at": Fluxis::write_time(endpoint.updated_at),
    })
}

fn logs(world: &World<Fluxis>, account: &str) -> Vec<Value> {
    let attempts = world
        .outbox
        .log()
        .filter(|(_, delivery)| account_of(delivery.event.get("data")) == account);
    let entries = attempts.map(|(attempt, delivery)| {
        let (answer, endpoint) = (&attempt.answer, world.endpoints.iter().find(|it| it.serial == delivery.endpoint));
        json!({
            "id": uuid(attempt.serial.into()),
            "webhook_id": uuid(delivery.endpoint.into()),
            "account_id": account,
            "event_type": endpoint.and_then(|endpoint| endpoint.filter.as_str()).unwrap_or("payment_request"),
            "response_status": answer.status.map(|status| status.as_u16()),
            "response_body": answer.status.map(|_| &answer.text),
            "duration_ms": answer.elapsed.as_millis() as u64,
            "error": answer.status.is_none().then_some(&answer.text),
            "created_at": Fluxis::write_time(attempt.at),
        })
    });
    entries.collect()
}

fn payment_request_json(request: &Resource<Fluxis>) -> Value {
    let data = request.latest.get("data");
    json!({
        "id": data["payment_request_id"],
        "status": data["status"],
        "token": "testkit-payment-token",
        "reference_id": data["external_reference_id"],
        "expiration": (request.created_at + SignedDuration::from_mins(30)).as_second(),
    })
}

/// One for each payment request at which money was seen.
fn transactions(world: &World<Fluxis>, call: &Call<'_>) -> Vec<Value> {
    let (account, wanted_status) = (call.query("accountID"), call.query("status"));
    let mut requests: Vec<_> = world.resources.iter().collect();
    if call.query("sort").as_deref() == Some("updated_at") {
        requests.sort_by_key(|(_, request)| request.updated_at);
    }
    if call.query("order").as_deref() != Some("asc") {
        requests.reverse();
    }
    let transactions = requests.into_iter().filter_map(|(&serial, request)| {
        let data = request.latest.get("data");
        let (status, gross, net) = match data["status"].as_str()? {
            "processing" => ("processing", json!("25.00"), json!("")),
            "underpaid" => ("completed", json!(20), json!("19.80")),
            "completed" => ("completed", json!(25), json!("24.75")),
            "overpaid" => ("completed", json!(30), json!("29.70")),
            _ => return None,
        };
        let is_wanted = account.as_ref().is_none_or(|it| it == account_of(data)) && wanted_status.as_ref().is_none_or(|it| it == status);
        is_wanted.then(|| json!({
            "id": uuid(serial.into()), "type": "payment_in", "status": status, "currency": "USDC", "network": "polygon",
            "gross_amount": gross, "net_amount": net, "expected_amount": "25.00",
            "transaction_hash": format!("0x{serial:064x}"),
            "created_at": Fluxis::write_time(request.created_at), "updated_at": Fluxis::write_time(request.updated_at),
        }))
    });
    transactions.collect()
}
