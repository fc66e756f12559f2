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
    && /opt/stumpery/bin/pip install --no-cache-dir -c constraints.txt ".${EXTRAS}"

FROM python:3.13-slim
# The caches stay outside the volume, so a new image never meets old compiled code.
ENV PATH=/opt/stumpery/bin:$PATH \
    STUMPERY_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/var/cache/stumpery/numba \
    MPLCONFIGDIR=/var/cache/stumpery/matplotlib
RUN useradd --uid 10001 --create-home stumpery \
    && install -d -o stumpery -g stumpery -m 700 /data /var/cache/stumpery
COPY --from=build /opt/stumpery /opt/stumpery
COPY deploy/entrypoint.sh /usr/local/bin/entrypoint.sh
USER 10001
WORKDIR /home/stumpery
# Compiled now, so that the service is ready seconds after it starts.
RUN python -c "from ensembles.evaluation.training import warm_up; warm_up()" \
    && python -c "import matplotlib.font_manager"
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/ready')"]
ENTRYPOINT ["entrypoint.sh"]
CMD ["stumpery", "serve", "--host", "0.0.0.0"]
