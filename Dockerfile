FROM python:3.13-slim AS build
# "[cluster]" adds Dask and the PostgreSQL driver.
ARG EXTRAS=""
WORKDIR /src
COPY pyproject.toml constraints.txt README.md stumpery_command.py ./
COPY deploy/zz_stumpery.pth deploy/
COPY client client
COPY ensembles ensembles
COPY app app
RUN python -m venv /opt/stumpery \
    && /opt/stumpery/bin/pip install --no-cache-dir -c constraints.txt ".${EXTRAS}" "polars[rtcompat]"

FROM python:3.13-slim
# The kernels that are compiled here stay outside the volume. On another kind of CPU the service
# compiles its own, once, into /data/cache.
ENV PATH=/opt/stumpery/bin:$PATH \
    STUMPERY_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/var/cache/stumpery
COPY --from=build /opt/stumpery /opt/stumpery
COPY deploy/entrypoint.sh deploy/healthcheck.py /usr/local/bin/
# Any user id can read the kernels and write a new volume. What it stores there is private to it.
RUN python -c "from ensembles.evaluation.training import warm_up; warm_up()" \
    && python -c "from ensembles.model.tree_ensemble import warm_up; warm_up(70_000)" \
    && chmod -R a+rX "$NUMBA_CACHE_DIR" /usr/local/bin \
    && install -d -m 1777 /data
USER 10001:10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=120s \
    CMD ["python", "/usr/local/bin/healthcheck.py", "8000"]
ENTRYPOINT ["entrypoint.sh"]
CMD ["stumpery", "serve", "--host", "0.0.0.0"]
