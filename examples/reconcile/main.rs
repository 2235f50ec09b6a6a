//! Each provider's way to catch up after an outage, run on the mocks.
//!
//! In each story the shop is down while customers pay. It catches up through the API, and then the
//! provider's retries bring the same payments by webhook. Each order still ships once.

mod shop;

use std::collections::HashSet;

use anyhow::{Result, ensure};
use shop::Shop;

#[tokio::main]
async fn main() -> Result<()> {
    println!("Nexiuz, by the statement: shipped {:?}", at_nexiuz().await?);
    println!("Fluxis, by polling: shipped {:?}", at_fluxis().await?);
    println!("Novex, by the delivery log: shipped {:?}", at_novex().await?);
    Ok(())
}

/// What a Nexiuz job keeps between runs. Save it in your database, after the run.
#[derive(Default)]
struct StatementProgress {
    checkpoint: Option<nexiuz::Cursor>,
    /// Rows that need no more attention, since resuming repeats rows.
    closed_rows: HashSet<nexiuz::TransactionId>,
}

async fn read_statement(
    client: &nexiuz::Client,
    progress: &mut StatementProgress,
    shop: &Shop,
) -> Result<()> {
    let mut statement = client.statement(progress.checkpoint.clone());
    // A row that is not settled yet may change, so the next run must start at its page.
    let mut first_open_page = None;
    while let Some(row) = statement.try_next().await? {
        if !matches!(row.status, Some(nexiuz::Status::Settled | nexiuz::Status::Expired)) {
            first_open_page.get_or_insert_with(|| statement.checkpoint().cloned());
        } else if progress.closed_rows.insert(row.id)
            && (row.status, row.direction) == (Some(nexiuz::Status::Settled), Some(nexiuz::Direction::Credit))
            // That `code` is the Pix's id is the mock's assumption: check it on your account.
            && let Some(pix) = row.code
        {
            shop.ship_now(&pix).await?;
        }
    }
    progress.checkpoint = first_open_page.unwrap_or_else(|| statement.checkpoint().cloned());
    Ok(())
}

async fn at_nexiuz() -> Result<Vec<String>> {
    use testkit::nexiuz::{Mock, pix_expired, pix_settled};
    let provider = Mock::start().await;
    let shop = Shop::down(&provider, |job: nexiuz::Job| async move {
        let nexiuz::Event::PixSettled(pix) = &job.event else { return Ok(()) };
        let Some(id) = &pix.object.id else {
            return Err(nexiuz::HandlerError::give_up("the Pix has no id"));
        };
        Ok(shop::ship_once(&mut *job.sqlite().await?, id.as_str()).await?)
    })
    .await?;
    provider.set_page_size(1);
    provider.emit(pix_settled().resource("pix_1")).await;
    provider.add_pending_pix("pix_2");
    provider.emit(pix_expired().resource("pix_3")).await;

    let mut progress = StatementProgress::default();
    read_statement(&provider.client(), &mut progress, &shop).await?;
    provider.emit(pix_settled().resource("pix_2")).await;
    read_statement(&provider.client(), &mut progress, &shop).await?;
    shop.come_back(&provider).await
}

async fn at_fluxis() -> Result<Vec<String>> {
    use testkit::fluxis::{Mock, POINT_OF_SALE_ID, completed, expired, overpaid};
    let provider = Mock::start().await;
    // A polled status and its webhook are one event to the inbox. The guard is still needed,
    // because `completed` and `overpaid` are two.
    let shop = Shop::down(&provider, |job: fluxis::Job| async move {
        match &job.event {
            fluxis::Event::PaymentUpdate(update) if update.status.is_paid() => {
                Ok(shop::ship_once(&mut *job.sqlite().await?, update.payment_request_id.as_str())
                    .await?)
            }
            _ => Ok(()),
        }
    })
    .await?;
    provider.emit(completed().resource("request_1")).await;
    provider.emit(overpaid().resource("request_1")).await;
    provider.emit(expired().resource("request_2")).await;

    let receiver =
        fluxis::Receiver::new(fluxis::Verifier::new(testkit::fluxis::SECRET)?, &shop.inbox);
    let open_orders = ["request_1", "request_2"].map(|id| (POINT_OF_SALE_ID.into(), id.into()));
    for (_, request) in provider.client().poll_payment_requests(open_orders, 8).await {
        let request = request?;
        if request.status.is_final() {
            receiver.store_polled(&request).await?;
        }
    }
    shop.come_back(&provider).await
}

async fn at_novex() -> Result<Vec<String>> {
    use testkit::novex::{Mock, charge_paid, charge_refused};
    let provider = Mock::start().await;
    let shop = Shop::down(&provider, |job: novex::Job| async move {
        let novex::Event::ChargePaid(paid) = &job.event else { return Ok(()) };
        Ok(shop::ship_once(&mut *job.sqlite().await?, paid.charge.id.as_str()).await?)
    })
    .await?;
    provider.emit(charge_paid().resource("ch_1")).await;
    provider.emit(charge_refused().resource("ch_2")).await;

    let undelivered = provider.client().undelivered_events().await?;
    ensure!(undelivered.is_complete, "the log is partial: check every open order as well");
    for event in undelivered.events {
        // The log has ids only. A real shop looks the charge up first: it may be refunded by now.
        if let (Some(novex::EventType::ChargePaid), Some(charge)) =
            (event.event_type, event.object_id)
        {
            shop.ship_now(&charge).await?;
        }
    }
    shop.come_back(&provider).await
}

#[cfg(test)]
#[tokio::test]
async fn each_paid_order_ships_once() {
    assert_eq!(at_nexiuz().await.unwrap(), ["pix_1", "pix_2"]);
    assert_eq!(at_fluxis().await.unwrap(), ["request_1"]);
    assert_eq!(at_novex().await.unwrap(), ["ch_1"]);
}
