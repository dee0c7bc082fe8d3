import asyncio

import numpy as np

from app.resources.inference.serving import predict_together


class Doubling:
    def __init__(self):
        self.calls = []

    def predict(self, x):
        self.calls.append(len(x))
        if np.isnan(x).any():
            raise MemoryError
        return {"twice": 2 * x[:, 0]}


def at_once(*requests, leaving=()):
    async def send():
        futures = [
            predict_together(model.predict, np.array(x, dtype=float)[:, None]) for model, x in requests
        ]
        for index in leaving:
            futures[index].cancel()
        return await asyncio.wait_for(asyncio.gather(*futures, return_exceptions=True), 10)

    return asyncio.run(send())


def test_each_model_is_called_once_and_each_request_gets_its_own_rows():
    one, other = Doubling(), Doubling()
    answers = at_once((one, [1, 2]), (other, [3]), (one, []), (one, [4]))
    assert [found["twice"].tolist() for found in answers] == [[2, 4], [6], [], [8]]
    assert (one.calls, other.calls) == ([3], [1])


def test_a_caller_who_leaves_does_not_disturb_the_rest():
    model = Doubling()
    assert at_once((model, [1, 2]), (model, [3]), leaving=[0])[1]["twice"].tolist() == [6]


def test_a_failure_reaches_every_request_and_the_next_is_answered():
    model = Doubling()
    assert [type(found) for found in at_once((model, [np.nan]), (model, [1]))] == [MemoryError] * 2
    assert at_once((model, [1]))[0]["twice"].tolist() == [2]


def test_requests_of_consecutive_turns_share_a_call_but_a_steady_stream_is_not_kept_waiting():
    model = Doubling()

    async def stream():
        futures = []
        for value in range(100):
            futures.append(predict_together(model.predict, np.array([[value]], dtype=float)))
            await asyncio.sleep(0)
        return await asyncio.gather(*futures)

    assert [found["twice"].item() for found in asyncio.run(stream())] == list(range(0, 200, 2))
    assert model.calls == [64, 36]
