# Needs the repository variables REGISTRY (a host) and REGISTRY_PATH (such as an organisation).
# It logs in with the variable REGISTRY_USER and the secret REGISTRY_PASSWORD, or else as the workflow.
name: Publish

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  publish:
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
      REGISTRY_PATH: ${{ vars.REGISTRY_PATH }}
    steps:
      - uses: actions/checkout@v4
      - name: Check the settings and the tag
        run: |
          version=$(jq -r .version package.json)
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::package.json has version $version, so the tag must be v$version"
            exit 1
          fi
          {
            echo "VERSION=$version"
            echo "PREFIX=${REGISTRY:?set this repository variable}/${REGISTRY_PATH:?set this repository variable}"
          } >>"$GITHUB_ENV"
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USER || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - name: Push the image
        run: >
          docker buildx build --platform linux/amd64,linux/arm64 --push
          --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          --tag "$PREFIX/doris-streaming-operator:$VERSION" .
      - name: Push the chart, with that image as its default
        run: |
          yq -i '.image.registry = strenv(PREFIX)' helm/doris-streaming-operator/values.yaml
          helm package helm/doris-streaming-operator
          helm push "doris-streaming-operator-$VERSION.tgz" "oci://$PREFIX/charts"
