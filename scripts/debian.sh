# shellcheck shell=bash
# Downloads from Debian what cannot be installed on this machine: Arm packages and sources.

# own_apt FOLDER TYPE RELEASE ARCH ARGUMENTS...: apt-get in FOLDER, from this machine's mirror but
# with lists of its own, so that it needs no root and changes nothing outside. TYPE is deb or deb-src.
own_apt() (
    mkdir -p "$1"/{lists,archives}/partial
    cd "$1" || exit
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | head -1)
    echo "$2 ${mirror:?this needs Debian, after apt-get update} $3 main" >sources.list
    touch status
    options=(-qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$PWD/lists" -o "Dir::State::Status=$PWD/status" -o "Dir::Cache=$PWD"
        -o "APT::Architecture=$4" -o "APT::Architectures=$4" -o APT::Sandbox::User=root)
    apt-get "${options[@]}" update && apt-get "${options[@]}" "${@:5}"
)

this_release() {
    sed -n 's/^VERSION_CODENAME=//p' /etc/os-release
}
