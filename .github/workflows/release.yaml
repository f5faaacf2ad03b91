# Publishes the image, the chart and the package for a tag such as v1.2.3.
# The package needs the repository's secret NPM_TOKEN.
name: release
on:
  push:
    tags: ['v[0-9]+.[0-9]+.[0-9]+']

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 24 }
      - uses: mamba-org/setup-micromamba@v2
      - name: The tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(jq -r .version package.json)"
      - run: .ci/run

  image-and-chart:
    needs: check
    runs-on: ubuntu-24.04
    permissions: { contents: read, packages: write }
    steps:
      - uses: actions/checkout@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - id: names
        run: |
          echo "home=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_OUTPUT"
          echo "version=${GITHUB_REF_NAME#v}" >>"$GITHUB_OUTPUT"
      - id: image
        uses: docker/build-push-action@v6
        with:
          context: .
          file: infra/Containerfile
          platforms: linux/amd64,linux/arm64
          tags: ${{ steps.names.outputs.home }}/kubetender:${{ steps.names.outputs.version }}
          push: true
      - name: Publish the chart, with that image as its default
        env:
          HOME_REGISTRY: ${{ steps.names.outputs.home }}
          VERSION: ${{ steps.names.outputs.version }}
          DIGEST: ${{ steps.image.outputs.digest }}
        run: |
          docker run --rm "$HOME_REGISTRY/kubetender@$DIGEST" --version | grep -Fx "$VERSION"
          # The digest goes with the tag, so that setting another tag cannot run this build.
          yq -i '.image.repository = strenv(HOME_REGISTRY) + "/kubetender" | .image.tag = strenv(VERSION) + "@" + strenv(DIGEST)' infra/chart/values.yaml
          helm package infra/chart
          helm push "kubetender-$VERSION.tgz" "oci://$HOME_REGISTRY/charts"

  package:
    needs: check
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 24 }
      - run: npm ci --ignore-scripts
      - env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          npm publish
