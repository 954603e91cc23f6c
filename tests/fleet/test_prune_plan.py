from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from steady_ecs.fleet.model import Fleet, ImageView, RepositoryView, Role, ScannedService, Use
from steady_ecs.fleet.prune_plan import plan_prune
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.keep_tags import is_keep_tag, keep_tag

IMAGE = parse_reference("123456789012.dkr.ecr.us-east-1.amazonaws.com/app:main")
DIGESTS = [f"sha256:{str(number) * 64}" for number in range(5)]
CHOSEN, OTHER_CHOSEN, ONLY_SCANNED, UNSCANNED = IDS = [
    ServiceId("123456789012", "us-east-1", cluster, name)
    for cluster, name in [("a", "web"), ("a", "api"), ("b", "web"), ("c", "web")]
]

needs = st.lists(st.tuples(st.sampled_from(Role), st.sampled_from(DIGESTS)), max_size=3)
marks = st.tuples(st.sets(st.sampled_from(IDS)), st.booleans())


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(needs, min_size=3, max_size=3), st.lists(marks, min_size=5, max_size=5))
def test_a_plan_never_exposes_a_needed_image_and_is_truthful_about_deleting(needed, marked):
    services = [
        ScannedService(
            service,
            None,
            1,
            tuple(Use(role, "web:1", "app", IMAGE, digests=frozenset({digest})) for role, digest in listed),
        )
        for service, listed in zip(IDS, needed, strict=False)
    ]
    images = {
        digest: ImageView(
            (*(keep_tag(owner, digest) for owner in owners), *["v1"] * is_named),
            datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=number),
        )
        for number, (digest, (owners, is_named)) in enumerate(zip(DIGESTS, marked, strict=True))
    }
    fleet = Fleet(services, repositories={IMAGE.location: RepositoryView(images)})
    removals = plan_prune(fleet, lambda service: service.cluster == "a", keep=1).removals
    going = {removal.tag for removal in removals}
    left = {digest: set(image.tags) - going for digest, image in images.items()}

    assert going <= {keep_tag(service, digest) for service in (CHOSEN, OTHER_CHOSEN) for digest in DIGESTS}
    assert all(removal.deletes_image == (not left[removal.digest]) for removal in removals)
    for service, listed in zip(IDS, needed, strict=False):
        for _, digest in listed:
            assert keep_tag(service, digest) not in going
            assert any(map(is_keep_tag, left[digest])) == any(map(is_keep_tag, images[digest].tags))
    if any(role is Role.ROLLBACK for role, _ in needed[0]):
        for digest in set(DIGESTS) - {digest for listed in needed for _, digest in listed}:
            assert keep_tag(CHOSEN, digest) not in left[digest]
