//! `ensure_endpoint` can run at every deploy.

use futures_util::future::join_all;
use testkit::{Mock, Profile};
use webhook_core::client::{EndpointInfo, Endpoints, Ensured, Replace};

use crate::support::URL;

for_each_provider!(instances_that_deploy_at_once_leave_one_endpoint, only_the_version_is_ignored);

async fn instances_that_deploy_at_once_leave_one_endpoint<P: Profile>() {
    for instances in [2, 5] {
        let mock = Mock::<P>::start().await;
        let deploy =
            async |_| mock.client().ensure_endpoint(URL, Default::default()).await.unwrap();
        let results = join_all((0..instances).map(deploy)).await;
        let [endpoint] = mock.client().endpoints().to_vec().await.unwrap().try_into().unwrap();
        let created = results.iter().filter_map(|ensured| match ensured {
            Ensured::Created(created) => Some(&created.id),
            _ => None,
        });
        assert_eq!(created.collect::<Vec<_>>(), [endpoint.id()], "one instance has its secret");
    }
}

async fn only_the_version_is_ignored<P: Profile>() {
    for (registered, asked, exists) in [
        ("?v=2", "", true),
        ("?v=10", "?v=2", true),
        ("?shop=a&v=2", "?shop=a", true),
        ("", "?v=2", false),
        ("?shop=a", "", false),
        ("?shop=a&v=2", "?shop=b", false),
        ("/other?v=2", "", false),
    ] {
        let mock = Mock::<P>::start().await;
        mock.add_endpoint(&format!("{URL}{registered}"), P::SECRET);
        let ensured =
            mock.client().ensure_endpoint(&format!("{URL}{asked}"), Default::default()).await;
        assert_eq!(matches!(ensured.unwrap(), Ensured::Exists(_)), exists, "{registered} {asked}");
    }
}

#[tokio::test]
async fn at_novex_it_finds_the_replacement_during_and_after_a_rotation() {
    let mock = testkit::novex::Mock::start().await;
    let client = mock.client();
    let old = client.create_endpoint(URL, Default::default()).await.unwrap();
    let new = client.replace_endpoint(&old.id, &format!("{URL}?v=2")).await.unwrap();
    let finds_new = async || {
        let ensured = client.ensure_endpoint(URL, Default::default()).await.unwrap();
        matches!(ensured, Ensured::Exists(endpoint) if endpoint.id == new.id)
    };
    assert!(finds_new().await);
    client.force_retire_endpoint(&old.id, &new.id).await.unwrap();
    assert!(finds_new().await);
    assert_eq!(client.endpoints().to_vec().await.unwrap().len(), 1);
}
