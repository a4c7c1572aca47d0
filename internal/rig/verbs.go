package rig

import _ "github.com/tagwire/tagwire/hwio/verbs" // so that TWTEST_TRANSPORTS can name rc and ud
