package settings

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/redis/go-redis/v9"
)

// A serverURL is a parsed redis.url.
type serverURL struct {
	options *redis.Options
	bare    string // without user and password
	shown   string // with the password masked
	hasDB   bool
}

// parseURL never quotes its input in an error: in a malformed URL there is no
// telling which part is the password.
func parseURL(text string) (serverURL, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		if strings.Contains(text, ",") && !strings.Contains(text, "@") {
			return serverURL{}, errors.New("takes one server: list several in redis.addrs")
		}
		text = "redis://" + text
	}
	if strings.ContainsFunc(text, unicode.IsSpace) {
		return serverURL{}, errors.New("has white space in it: give the URL alone, with %20 for a space, and in a file check the next line's indentation")
	}
	u, err := url.Parse(text)
	switch {
	case err != nil, strings.Contains(text, "#"), strings.Contains(u.RawQuery, "@"), u.Host != "" && strings.Contains(u.Path, "@"):
		return serverURL{}, errors.New("not a URL such as redis://user:password@host:6379/0; percent-encode special characters in a password, or use redis.password")
	case u.Scheme == "unix":
		if u.Host != "" || strings.Contains(u.Path, "@") && strings.Contains(u.Path, ":") {
			return serverURL{}, errors.New("a socket's URL has three slashes, as in unix:///run/redis.sock")
		}
		if u.Path == "" || strings.Contains(u.EscapedPath(), "=") {
			return serverURL{}, errors.New("needs a socket's path, with any options after ?, as in unix:///run/redis.sock?db=0")
		}
	case u.Scheme != "redis" && u.Scheme != "rediss":
		return serverURL{}, errors.New("must begin with redis://, rediss:// or unix://, or be host:port")
	case !validHost(u.Hostname()) || strings.Contains(u.Hostname(), ":") && u.Host[0] != '[':
		// go-redis would take a missing host for localhost.
		return serverURL{}, errors.New("needs a host name, as in redis://host:6379 or redis://[::1]:6379")
	case u.Port() != "" && !validPort(u.Port()):
		return serverURL{}, errors.New("the port must be from 1 to 65535")
	case !databasePath.MatchString(u.Path):
		return serverURL{}, errors.New("only a database number may follow the host, as in redis://host:6379/0")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil || runOnOption.MatchString(u.RawQuery) {
		return serverURL{}, errors.New("the options after ? must be name=value, joined by &")
	}
	if _, hasPassword := u.User.Password(); !hasPassword && u.User.Username() != "" {
		// redis-cli reads this as a password and go-redis as a user, which would be printed.
		return serverURL{}, errors.New("the part before @ needs a colon: write :password@, user:password@ or user:@")
	}
	options, err := redis.ParseURL(text)
	if err != nil {
		return serverURL{}, blameOption(u)
	}

	parsed := serverURL{options: options, hasDB: query.Has("db") || u.Scheme != "unix" && strings.Trim(u.Path, "/") != ""}
	parsed.shown = u.String()
	if options.Password != "" {
		parsed.shown = strings.Replace(u.Redacted(), ":xxxxx@", ":"+mask+"@", 1)
	}
	u.User = nil
	parsed.bare = u.String()
	return parsed, nil
}

var (
	databasePath = regexp.MustCompile(`^/*\d{0,9}/*$`)
	runOnOption  = regexp.MustCompile(`=[^&]*=`)
)

// blameOption stands in for go-redis's error, which quotes what it refuses. It
// names an option only if go-redis knows the name.
func blameOption(u *url.URL) error {
	accepts := func(query string) bool {
		trial := *u
		trial.RawQuery = query
		_, err := redis.ParseURL(trial.String())
		return err == nil
	}
	if !accepts("") {
		return errors.New("not a URL such as redis://host:6379/0")
	}
	for i, option := range strings.Split(u.RawQuery, "&") {
		switch name, _, _ := strings.Cut(option, "="); {
		case !accepts(name + "="):
			return fmt.Errorf("option %d after ? is unknown: go-redis has options such as dial_timeout and pool_size", i+1)
		case !accepts(option):
			return fmt.Errorf("the option %s has a bad value", name)
		}
	}
	return errors.New("the options after ? do not go together")
}

func setURL(s *Settings, text string) (string, error) {
	u, err := parseURL(text)
	s.redis.url = u.bare
	return u.shown, err
}

var hostName = regexp.MustCompile(`^[\w.-]+$`)

func validHost(host string) bool {
	ip, _, _ := strings.Cut(host, "%")
	return hostName.MatchString(host) || net.ParseIP(ip) != nil
}

func validPort(port string) bool {
	n, err := strconv.ParseUint(port, 10, 16)
	return err == nil && n > 0
}

func addresses(text string) ([]string, string, error) {
	addrs, err := splitList(text)
	for i, addr := range addrs {
		if host, port, err := net.SplitHostPort(addr); err != nil || !validHost(host) || !validPort(port) {
			// Not quoted: it may be a URL with a password.
			return nil, "", fmt.Errorf("address %d is not host:port; a URL belongs in redis.url", i+1)
		}
	}
	return addrs, strings.Join(addrs, ","), err
}
