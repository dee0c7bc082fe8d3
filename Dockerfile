FROM python:3.11-slim AS build
WORKDIR /source
RUN python -m venv --without-pip /opt/treegraft
COPY requirements/runtime.txt requirements/build.txt requirements/
RUN pip --python /opt/treegraft/bin/python install --no-cache-dir --require-hashes -r requirements/runtime.txt
RUN pip install --no-cache-dir --require-hashes -r requirements/build.txt
COPY . .
RUN pip wheel --no-deps --no-build-isolation --wheel-dir dist . \
    && pip --python /opt/treegraft/bin/python install --no-deps dist/*.whl
# numba caches machine code for each model of processor. On another model, it compiles again when first needed.
ENV NUMBA_CACHE_DIR=/var/cache/treegraft
RUN /opt/treegraft/bin/python -P -c "from core import warm; warm.warm_serving(); warm.warm_training()"

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home treegraft && install -d -o treegraft -m 700 /data
COPY --from=build /opt/treegraft /opt/treegraft
COPY --from=build --chown=10001 /var/cache/treegraft /var/cache/treegraft
ENV PATH=/opt/treegraft/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/treegraft \
    TREEGRAFT_DATABASE_URL=sqlite:////data/treegraft.db
USER 10001
WORKDIR /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=10s --start-period=3m \
    CMD ["python", "-c", "from http.client import HTTPConnection as C; c = C('127.0.0.1', 8000); c.request('GET', '/health/ready'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["treegraft"]
CMD ["serve", "--host", "0.0.0.0"]
