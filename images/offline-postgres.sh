#!/usr/bin/env bash
# Make a stand-in for the official postgres image from this machine's server, and tag it as $1.
# It knows only the variables that compose/genesis-ha.yaml sets.
set -euo pipefail

server=$(printf '%s\n' /usr/lib/postgresql/*/bin/postgres | sort --version-sort | tail -n 1)
if [ ! -x "$server" ]; then
    echo "images: $1 is made from Debian's PostgreSQL; run: sudo apt-get install postgresql" >&2
    exit 1
fi
home=${server%/bin/postgres}
programs=("$home"/bin/{postgres,initdb,pg_isready} /bin/sh /usr/bin/locale)
modules=("$home"/lib/{plpgsql,dict_snowball}.so)

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
# shellcheck disable=SC2046  # No library has a space in its path.
cp --recursive --dereference --parents --target-directory "$root" \
    "${programs[@]}" "${modules[@]}" "${home/lib/share}" /usr/share/zoneinfo/UTC \
    $(ldd "${programs[@]}" | grep -oP '/\S+(?= \(0x)' | sort -u)
mkdir -p "$root"/{etc,tmp,var/run/postgresql,var/lib/postgresql}
echo postgres:x:999:999::/var/lib/postgresql:/bin/sh >"$root/etc/passwd"
cat >"$root/entrypoint" <<'SCRIPT'
set -eu
if [ ! -e "$PGDATA/PG_VERSION" ]; then
    initdb --username "$POSTGRES_USER" --pwfile "$POSTGRES_PASSWORD_FILE" \
        --auth scram-sha-256 --no-sync $POSTGRES_INITDB_ARGS
    echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
    echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
fi
exec postgres -c listen_addresses='*'
SCRIPT
chmod -R a+rX "$root"
chmod 1777 "$root"/{tmp,var/run/postgresql}
mkdir "$root/var/lib/postgresql/data"
archive=$root/root.tar
tar --create --file "$archive" --directory "$root" --owner 0 --group 0 --exclude ./root.tar \
    --exclude ./var/lib/postgresql/data .
tar --append --file "$archive" --directory "$root" --owner 999 --group 999 --mode 700 \
    ./var/lib/postgresql/data
docker import --change "ENV PATH=$home/bin:/usr/bin:/bin PGDATA=/var/lib/postgresql/data" \
    --change 'USER postgres' --change 'CMD ["sh", "/entrypoint"]' \
    - "$1" <"$archive" >/dev/null
