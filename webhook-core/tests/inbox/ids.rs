//! Providers' ids in the application's own queries.

use novex::{
    event::{ChargeId, ChargeStatus},
    inbox::EntryId,
    sqlx,
};

use crate::support::Db;

on_all! {
    ids_bind_and_decode,
}

async fn ids_bind_and_decode(db: Db) {
    const INSERT: &str = "INSERT INTO orders VALUES ($1, $2, $3, $4)";
    const SELECT: &str = "SELECT charge, status, pix, event FROM orders WHERE charge = $1";
    db.run("CREATE TABLE orders (charge VARCHAR(40), status TEXT, pix TEXT, event BIGINT)").await;
    let order =
        (ChargeId::from("ch_'é"), ChargeStatus::Paid, None::<nexiuz::event::ObjectId>, EntryId(7));

    macro_rules! round_trip {
        ($pool:expr) => {{
            let insert =
                sqlx::query(INSERT).bind(&order.0).bind(&order.1).bind(&order.2).bind(order.3);
            insert.execute($pool).await.unwrap();
            sqlx::query_as(SELECT).bind(order.0.clone()).fetch_one($pool).await.unwrap()
        }};
    }
    let read: (ChargeId, ChargeStatus, Option<_>, EntryId) = match db.inbox.postgres_pool() {
        Some(pool) => {
            let mut transaction = pool.begin().await.unwrap();
            let read = round_trip!(&mut *transaction);
            transaction.commit().await.unwrap();
            read
        }
        None => round_trip!(db.inbox.sqlite_pool().unwrap()),
    };
    assert_eq!(read, order);
    assert_eq!(db.count("orders WHERE charge = 'ch_''é' AND status = 'paid'").await, 1);
}
