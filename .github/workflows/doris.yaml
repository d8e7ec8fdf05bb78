name: Live Doris

on:
  push:
    branches: [main]
  schedule:
    - cron: '17 3 * * 1'
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        version: [2.1.11, 3.1.0, 4.1.3]
    env:
      VERSION: ${{ matrix.version }}
      DORIS_URL: http://root@127.0.0.1:8030
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - name: Start a frontend and a backend
        timeout-minutes: 15
        run: |
          # A backend refuses to start without these.
          sudo sysctl -w vm.max_map_count=2097152
          sudo swapoff -a
          start=(docker run --detach --network host --env FE_SERVERS=fe1:127.0.0.1:9010)
          "${start[@]}" --name fe --env FE_ID=1 "apache/doris:fe-$VERSION"
          "${start[@]}" --name be --env BE_ADDR=127.0.0.1:9050 --ulimit nofile=655350 "apache/doris:be-$VERSION"
          probe="CREATE DATABASE IF NOT EXISTS probe;
            CREATE TABLE probe.t (k INT) DISTRIBUTED BY HASH(k) BUCKETS 1 PROPERTIES ('replication_num' = '1');
            DROP DATABASE probe"
          until mysql --host 127.0.0.1 --port 9030 --user root --execute "$probe"; do sleep 5; done
      - run: .github/in-debian npm run test:doris
      - if: failure()
        run: docker logs --tail 200 fe; docker logs --tail 200 be
