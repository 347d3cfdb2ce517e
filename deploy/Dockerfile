# From the repository's root: docker build --file deploy/Dockerfile --tag manyarm .
FROM python:3.13-slim-trixie AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/manyarm \
    && /opt/manyarm/bin/pip install --no-cache-dir --constraint requirements.txt .

FROM python:3.13-slim-trixie
# For `manyarm backup`. It reads servers up to its own version, 17.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 manyarm \
    && install --directory --owner manyarm --mode 700 /data
COPY --from=build /opt/manyarm /opt/manyarm
ENV PATH=/opt/manyarm/bin:$PATH MANYARM_DATA_DIR=/data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["manyarm"]
CMD ["serve", "--host", "0.0.0.0"]
