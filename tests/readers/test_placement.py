import pytest
from kube import Y, cluster, config, named, owned_by, pod, warned

from preemption_planner.models.index.state import state_of

QUEUES = ("a", {"name": "teams", "parent": True})
PROVIDED = {"name": "provided", "create": True}
UNDER_TEAMS = {"parent": {"name": "fixed", "value": "root.teams"}}


def placed(queues, requested="", *extra):
    asks = cluster(
        pod("p", queue=requested, annotations=owned_by("ann.lee", "dev")), *extra, queues=queues
    ).asks
    return asks[0].queue if asks else None


@pytest.mark.parametrize(
    ("rules", "requested", "queue"),
    [
        (None, "ROOT.A", "root.a"),
        (None, "a", "root.a"),
        (None, "root.new", None),
        (None, "root.teams", None),
        ([PROVIDED], "x.y", "root.x_dot_y"),
        ([PROVIDED], "root.x.y", "root.x.y"),
        ([PROVIDED], "root.a.below-a-leaf", None),
        ([PROVIDED], "no spaces", None),
        ([PROVIDED | UNDER_TEAMS], "x", "root.teams.x"),
        ([PROVIDED | UNDER_TEAMS], "root.a", "root.a"),
        ([PROVIDED | {"parent": {"name": "user"}}], "x", None),
        ([PROVIDED | {"parent": {"name": "User", "create": True}}], "x", "root.ann_dot_lee.x"),
        ([PROVIDED, {"name": "tag", "value": "namespace", "create": True}], "", "root.team"),
        ([{"name": "user"}, {"name": "fixed", "value": "a"}], "", "root.a"),
        ([PROVIDED | {"filter": {"groups": ["de.*"]}}], "x", "root.x"),
        ([PROVIDED | {"filter": {"users": ["ann"]}}], "x", None),
        ([PROVIDED | {"filter": {"type": "deny", "users": ["bob", "ann.lee"]}}], "x", None),
    ],
)
def test_rules(rules, requested, queue):
    assert placed(config(*QUEUES, rules=rules), requested) == queue


@pytest.mark.parametrize(
    ("acl", "admitted"),
    [
        ({"submitacl": "bob,ann.lee"}, True),
        ({"adminacl": " ops,dev"}, True),
        ({"submitacl": "bob *"}, True),
        ({"submitacl": "dev"}, False),
        ({}, False),
    ],
)
def test_access_lists_decide_and_the_default_queue_takes_the_rest(acl, admitted):
    queues = config(
        {"name": "p", "queues": [{"name": "a"}], **acl},
        {"name": "default", "submitacl": "*"},
        root={"submitacl": ""},
    )
    assert placed(queues, "root.p.a") == ("root.p.a" if admitted else "root.default")


def test_without_a_queue_running_applications_are_recovered_and_pending_ones_rejected():
    snapshot = cluster(pod("up", on="n1", queue="root.gone"), pod("new", queue="root.gone"))
    assert ([a.queue for a in snapshot.allocations], snapshot.asks) == (["root.@recovery@"], ())
    assert warned(snapshot, "@recovery@", "up") and warned(snapshot, "left out", "new")


def test_the_default_configuration_ignores_queue_labels():
    assert placed("default", "root.a") == "root.team"


def test_a_namespace_can_name_the_parent_queue():
    rule = {
        "name": "tag",
        "value": "namespace",
        "create": True,
        "parent": {"name": "tag", "value": "namespace.parentqueue"},
    }
    namespace = named("Namespace", "team", {Y + "parentqueue": "root.teams"})
    assert placed(config(*QUEUES, rules=[rule]), "", namespace) == "root.teams.team"


TEMPLATE = {
    "resources": {"max": {"vcore": 5}, "guaranteed": {"vcore": 1}},
    "properties": {"preemption.delay": "5s"},
}


@pytest.mark.parametrize(
    ("annotations", "guaranteed", "maximum"),
    [
        ({}, 1000, 5000),
        ({"quota": '{"cpu": "2.5"}', "max.cpu": "3", "guaranteed": '{"cpu": "2"}'}, 2000, 2500),
        ({"max.cpu": "3"}, None, 3000),
        ({"quota": "cpu: 2"}, 1000, 5000),
    ],
)
def test_dynamic_queues_take_the_nearest_template_and_then_their_namespaces_quota(
    annotations, guaranteed, maximum
):
    namespace = named("Namespace", "team", {f"{Y}namespace.{key}": text for key, text in annotations.items()})
    queues = config(*QUEUES, rules=[PROVIDED], root={"childtemplate": TEMPLATE})
    tree = state_of(cluster(namespace, pod("p", queue="root.teams.x"), pod("q"), queues=queues)).tree
    dynamic = tree["root.teams.x"]
    assert (dynamic.guaranteed, dynamic.max, dynamic.preemption_delay) == (
        {"cpu": guaranteed} if guaranteed else {},
        {"cpu": maximum},
        5,
    )
    assert tree["root.a"].max == {}


def test_a_namespace_can_limit_applications():
    namespace = named("Namespace", "team", {Y + "namespace.maxApps": "1"})
    assert (
        cluster(namespace, pod("up", on="n1"), pod("next"), queues="default").asks[0].over_application_limit
    )
