"""A query parameter is applied or refused, and never ignored."""

import pytest

from app.access.policy import ROUTES
from app.api import create_api
from tests.support.registry import add_source, add_task, answer, make_rows, refusal, to_csv

create_api()  # Declaring the routes fills ROUTES.


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_refuses_an_unknown_parameter(server, route):
    method, path = route.split()
    path = path.format(name="any", id="any", alias="any", version=1)
    for query in ("treshold=0.3", "treshold", "rows=x"):
        response = server.http.request(method, f"{path}?{query}")
        assert response.status_code == (400 if path.startswith("/v2") else 422)
        assert f"query parameter '{query.partition('=')[0]}'" in response.text


def test_a_refused_delete_deletes_nothing(server):
    source = add_source(server)
    assert "'version'" in refusal(server.http.delete(f"/v1/sources/{source}?version=1"), 422)
    answer(server.http.get(f"/v1/sources/{source}"))
    assert "cursor, data, limit, tag" in refusal(server.http.get("/v1/sources?tags=heart"), 422)


def test_the_options_of_a_table_may_go_in_the_query(server):
    path = f"/v1/tasks/{add_task(server, make_rows(5))}/rows"
    table = to_csv([row | {"z": 0} for row in make_rows(2)])
    answer(server.http.post(f"{path}?missing_values=0", content=table, headers={"Content-Type": "text/csv"}))
    assert [row["values"]["z"] for row in answer(server.http.get(path))["items"][5:]] == [None, None]
