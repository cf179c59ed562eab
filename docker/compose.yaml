# docs/guides/deploy.md describes it.
name: odvs

x-images:
  # A community build: MinIO's own images can no longer be pulled.
  - &minio-image pgsty/minio:RELEASE.2026-08-04T00-00-00Z@sha256:b6bfe7239bfc83fb90d31612d9704d86039dd714f7904b3f1ad68f211e602372
  - &postgres-image postgres:17.10

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-health: &health
  interval: 30s
  timeout: 20s
  start_period: 3m
  start_interval: 3s

# The names in .env differ from these, or a shell's own AWS keys would take their place.
x-settings: &settings
  ODVS_ENV: production
  ODVS_S3_BUCKET: ${STORE_BUCKET:-odvs/warehouse}
  S3_ENDPOINT_URL: ${STORE_ENDPOINT-http://minio:9000}
  AWS_DEFAULT_REGION: ${STORE_REGION:-us-east-1}
  AWS_ACCESS_KEY_ID: ${STORE_KEY_ID:-odvs}
  AWS_SECRET_ACCESS_KEY: ${STORE_SECRET:?make_env.py writes .env}
  # One database, so that one dump has all three as of the same instant.
  ODVS_CATALOG_URI: &database postgresql://odvs:${DATABASE_PASSWORD:?make_env.py writes .env}@postgres:5432/odvs
  ODVS_REGISTRY_URI: *database
  # dagster-postgres is written for psycopg2, which is not SQLAlchemy's default.
  DAGSTER_POSTGRES_URL: postgresql+psycopg2://odvs:${DATABASE_PASSWORD}@postgres:5432/odvs
  DAGSTER_CODE_HOST: dagster-code
  ODVS_DAGSTER_URL: http://dagster.localhost:3000
  SPARK_MASTER: ${STACK_SPARK_MASTER:-local[*]}
  MARQUEZ_URL: ${STACK_MARQUEZ_URL:-}

x-stores: &stores
  bucket: {condition: service_completed_successfully}
  databases: {condition: service_completed_successfully}

x-folders:
  - &datasets ${DATASETS_FOLDER:-../datasets}:/srv/odvs/datasets:ro
  - &inbox ${INBOX_FOLDER:-./inbox}:/srv/odvs/inbox:ro

x-odvs: &odvs
  <<: *service
  image: odvs:0.1.0
  # `docker compose build` makes it. A registry's image of that name would be a stranger's.
  pull_policy: never
  init: true
  cap_drop: [ALL]
  env_file: [{path: extra.env, required: false}]
  environment: *settings
  depends_on: *stores
  volumes: ["home:/var/lib/odvs", *datasets, *inbox]

services:
  minio:
    <<: *service
    image: *minio-image
    command: minio server /data/store --address 0.0.0.0:9000 --console-address 0.0.0.0:9001
    environment:
      MINIO_ROOT_USER: admin
      MINIO_ROOT_PASSWORD: ${MINIO_ROOT_PASSWORD:?make_env.py writes .env}
      MINIO_UPDATE: "off"
      MC_HOST_store: http://admin:${MINIO_ROOT_PASSWORD}@127.0.0.1:9000
    volumes: ["minio:/data"]
    ports: ["127.0.0.1:9000:9000", "127.0.0.1:9001:9001"]
    healthcheck:
      <<: *health
      test: [CMD, mc, ready, store]

  bucket:
    image: *minio-image
    entrypoint: [sh, /setup/bucket.sh]
    environment:
      MC_HOST_store: http://admin:${MINIO_ROOT_PASSWORD}@minio:9000
      STORE_SECRET: ${STORE_SECRET}
    volumes: ["./setup:/setup:ro"]
    depends_on:
      minio: {condition: service_healthy}

  postgres:
    <<: *service
    image: *postgres-image
    command: postgres -h 0.0.0.0 -p 5432 -k /var/run/postgresql -c max_connections=200
    shm_size: 256m
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?make_env.py writes .env}
      PGDATA: /var/lib/postgresql/data
    volumes: ["postgres:/var/lib/postgresql/data"]
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      <<: *health
      # Over TCP: the server that the image runs while it sets up listens on a socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, postgres]

  databases:
    image: *postgres-image
    user: postgres
    command: psql --host postgres --port 5432 --username postgres --file /setup/databases.sql
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD}
      DATABASE_PASSWORD: ${DATABASE_PASSWORD}
      MARQUEZ_PASSWORD: ${MARQUEZ_PASSWORD:?make_env.py writes .env}
    volumes: ["./setup:/setup:ro"]
    depends_on:
      postgres: {condition: service_healthy}

  # The sensors and the runs execute here.
  dagster-code:
    <<: *odvs
    # On one service alone, since several that build one tag at once can collide.
    build: {context: .., dockerfile: docker/Dockerfile}
    command: python -m odvs_assets.serving.container --host 0.0.0.0 --port 4000
    expose: ["4000"]
    stop_grace_period: 1m
    healthcheck:
      <<: *health
      test: [CMD, dagster, api, grpc-health-check, --host, 127.0.0.1, --port, "4000"]

  dagster-webserver:
    <<: *odvs
    command: dagster-webserver --host 0.0.0.0 --port 3000 --workspace /opt/odvs/dagster/workspace.yaml
    ports: ["127.0.0.1:3000:3000"]
    networks:
      # Browsers take this name for their own machine, so one URL serves them and the explorer.
      default: {aliases: [dagster.localhost]}
    depends_on:
      dagster-code: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:3000/server_info"]

  dagster-daemon:
    <<: *odvs
    command: dagster-daemon run --workspace /opt/odvs/dagster/workspace.yaml
    depends_on:
      dagster-code: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, dagster-daemon, liveness-check]

  api:
    <<: *odvs
    command: odvs serve --host 0.0.0.0 --port 8000
    environment: &with-token
      <<: *settings
      ODVS_API_TOKEN: ${ODVS_API_TOKEN:?make_env.py writes .env}
    ports: ["127.0.0.1:8000:8000"]
    stop_grace_period: 30s
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:8000/healthz"]

  explorer:
    <<: *odvs
    command: odvs explore --host 0.0.0.0 --port 8501
    environment:
      <<: *with-token
      # To believe a proxy about HTTPS, and so mark the cookie Secure. One on this machine arrives
      # from the gateway of Docker's network, whose address is not fixed.
      FORWARDED_ALLOW_IPS: "*"
    ports: ["127.0.0.1:8501:8501"]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:8501/_stcore/health"]

  # docker compose run --rm pipeline [COMMAND]
  pipeline:
    <<: *odvs
    profiles: [tools]
    restart: "no"
    command: dagster job execute -m odvs_assets.definitions -j version_dataset -c /opt/odvs/dagster/example.yaml

  # docker compose run --rm --user "$(id -u):0" backup [check /backups/NAME | restore /backups/NAME]
  backup:
    <<: *odvs
    profiles: [tools]
    restart: "no"
    entrypoint: [python, /opt/odvs/backup.py]
    command: create /backups
    volumes: ["${BACKUP_FOLDER:-./backups}:/backups"]

  # Executors run ODVS's code, so Spark runs from the same image.
  spark-master:
    <<: *odvs
    profiles: [spark]
    command: spark-class org.apache.spark.deploy.master.Master --host spark-master --port 7077 --webui-port 8080
    env_file: []
    environment:
      SPARK_DAEMON_JAVA_OPTS: -Dspark.master.rest.enabled=false
    depends_on: {}
    volumes: []
    expose: ["7077"]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, -o, /dev/null, "http://127.0.0.1:8080/json/"]

  spark-worker:
    <<: *odvs
    profiles: [spark]
    command: >-
      spark-class org.apache.spark.deploy.worker.Worker --webui-port 8081
      --work-dir /var/lib/odvs/spark spark://spark-master:7077
    environment:
      <<: *settings
      SPARK_WORKER_OPTS: -Dspark.worker.cleanup.enabled=true -Dspark.worker.cleanup.appDataTtl=86400
    depends_on:
      spark-master: {condition: service_healthy}
    expose: ["8081"]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, -o, /dev/null, "http://127.0.0.1:8081/json/"]

  jupyter:
    <<: *odvs
    profiles: [jupyter]
    command: >-
      jupyter lab --ip 0.0.0.0 --port 8888 --no-browser --ServerApp.root_dir=/var/lib/odvs
      --LabApp.news_url=None --LabApp.extension_manager=readonly
      --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate
    environment:
      <<: *settings
      JUPYTER_TOKEN: ${JUPYTER_TOKEN:?make_env.py writes .env}
    volumes: ["notebooks:/var/lib/odvs", *datasets, *inbox]
    ports: ["127.0.0.1:8888:8888"]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:8888/api"]

  marquez:
    <<: *service
    profiles: [marquez]
    image: marquezproject/marquez:0.51.1
    platform: linux/amd64
    environment:
      MARQUEZ_CONFIG: /etc/marquez.yml
      MARQUEZ_PASSWORD: ${MARQUEZ_PASSWORD}
    volumes: ["./marquez.yml:/etc/marquez.yml:ro"]
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      databases: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO-, "http://127.0.0.1:5001/ping"]

  marquez-web:
    <<: *service
    profiles: [marquez]
    image: marquezproject/marquez-web:0.51.1
    platform: linux/amd64
    environment:
      MARQUEZ_HOST: marquez
      MARQUEZ_PORT: "5000"
      WEB_PORT: "3002"
    ports: ["127.0.0.1:3002:3002"]
    depends_on:
      marquez: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3002"]

  prometheus:
    <<: *service
    profiles: [monitoring]
    image: prom/prometheus:v3.5.2
    entrypoint: [prometheus]
    command: >-
      --config.file=/etc/prometheus/prometheus.yml --web.listen-address=0.0.0.0:9090
      --storage.tsdb.path=/prometheus --storage.tsdb.retention.time=90d
    secrets: [api_token]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO-, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *service
    profiles: [monitoring]
    image: grafana/grafana:12.4.3
    environment:
      GF_SERVER_HTTP_PORT: "3001"
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?make_env.py writes .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/odvs.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3001:3001"]
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO-, "http://127.0.0.1:3001/api/health"]

secrets:
  api_token: {environment: ODVS_API_TOKEN}

volumes:
  minio:
  postgres:
  home:
  notebooks:
  prometheus:
  grafana:
