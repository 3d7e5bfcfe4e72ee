<!DOCTYPE qgis>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="1">
  <!-- Beyond 1:770 the offset spreads tracks and rails apart, so that each stays visible. The filters are also valid SQL: the map picture runs them. -->
  <renderer-v2 type="RuleRenderer" symbollevels="0" enableorderby="1">
    <rules key="{dde9bb92-5110-5bb0-a3b5-dba325c90780}">
      <rule label="R200" symbol="0" filter="steel_grade = 'R200' AND status IS NOT 'rejected' AND presence IS NOT 'replaced'" key="{45173a71-0841-5de0-a0fd-be5cc81a98a0}"/>
      <rule label="R220" symbol="1" filter="steel_grade = 'R220' AND status IS NOT 'rejected' AND presence IS NOT 'replaced'" key="{4edc828a-3872-5a25-b76f-08a12d134edf}"/>
      <rule label="R260" symbol="2" filter="steel_grade = 'R260' AND status IS NOT 'rejected' AND presence IS NOT 'replaced'" key="{9e62666d-e76f-5c6b-8d98-8dee22054a49}"/>
      <rule label="R260Mn" symbol="3" filter="steel_grade = 'R260Mn' AND status IS NOT 'rejected' AND presence IS NOT 'replaced'" key="{3756c533-9954-5a73-95d7-8c8af5d3a5d7}"/>
      <rule label="R320Cr" symbol="4" filter="steel_grade = 'R320Cr' AND status IS NOT 'rejected' AND presence IS NOT 'replaced'" key="{01fe578f-33c4-5062-8830-a177ce63bebc}"/>
      <rule label="R350HT" symbol="5" filter="steel_grade = 'R350HT' AND status IS NOT 'rejected' AND presence IS NOT 'replaced'" key="{333a2353-4c33-5edc-ae53-e0c5ead2e07b}"/>
      <rule label="Other grade" symbol="6" filter="steel_grade NOT IN ('R200', 'R220', 'R260', 'R260Mn', 'R320Cr', 'R350HT') AND status IS NOT 'rejected' AND presence IS NOT 'replaced'" key="{8f173376-3450-51be-b9bb-887396c64beb}"/>
      <rule label="Grade unknown" symbol="7" filter="steel_grade IS NULL AND status IS NOT 'rejected' AND presence IS NOT 'replaced'" key="{59c0dd36-393e-5d92-ba39-d6d6a0cd9750}"/>
      <rule label="Dotted: grade unverified" symbol="8" filter="grade_basis = 'unverified' AND steel_grade IS NOT NULL AND status IS NOT 'rejected' AND presence IS NOT 'replaced'" key="{00988eda-5ed5-5f72-bd09-7b438d402178}"/>
      <rule label="To review" symbol="9" filter="status = 'review' AND status IS NOT 'rejected' AND presence IS NOT 'replaced'" key="{24cf1e6f-54ed-5892-8af2-e8a84d02497e}"/>
    </rules>
    <symbols>
      <symbol name="0" type="line" alpha="1" clip_to_extent="1">
        <layer class="SimpleLine" pass="1" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="34,34,34,255"/>
            <Option name="line_width" type="QString" value="1.75"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
        <layer class="SimpleLine" pass="2" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="240,228,66,255"/>
            <Option name="line_width" type="QString" value="1.5"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
      </symbol>
      <symbol name="1" type="line" alpha="1" clip_to_extent="1">
        <layer class="SimpleLine" pass="1" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="34,34,34,255"/>
            <Option name="line_width" type="QString" value="1.75"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
        <layer class="SimpleLine" pass="2" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="230,159,0,255"/>
            <Option name="line_width" type="QString" value="1.5"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
      </symbol>
      <symbol name="2" type="line" alpha="1" clip_to_extent="1">
        <layer class="SimpleLine" pass="1" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="34,34,34,255"/>
            <Option name="line_width" type="QString" value="1.75"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
        <layer class="SimpleLine" pass="2" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="86,180,233,255"/>
            <Option name="line_width" type="QString" value="1.5"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
      </symbol>
      <symbol name="3" type="line" alpha="1" clip_to_extent="1">
        <layer class="SimpleLine" pass="1" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="34,34,34,255"/>
            <Option name="line_width" type="QString" value="1.75"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
        <layer class="SimpleLine" pass="2" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="0,158,115,255"/>
            <Option name="line_width" type="QString" value="1.5"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
      </symbol>
      <symbol name="4" type="line" alpha="1" clip_to_extent="1">
        <layer class="SimpleLine" pass="1" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="34,34,34,255"/>
            <Option name="line_width" type="QString" value="1.75"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
        <layer class="SimpleLine" pass="2" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="204,121,167,255"/>
            <Option name="line_width" type="QString" value="1.5"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
      </symbol>
      <symbol name="5" type="line" alpha="1" clip_to_extent="1">
        <layer class="SimpleLine" pass="1" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="34,34,34,255"/>
            <Option name="line_width" type="QString" value="1.75"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
        <layer class="SimpleLine" pass="2" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="51,34,136,255"/>
            <Option name="line_width" type="QString" value="1.5"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
      </symbol>
      <symbol name="6" type="line" alpha="1" clip_to_extent="1">
        <layer class="SimpleLine" pass="1" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="34,34,34,255"/>
            <Option name="line_width" type="QString" value="1.75"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
        <layer class="SimpleLine" pass="2" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="102,17,0,255"/>
            <Option name="line_width" type="QString" value="1.5"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
      </symbol>
      <symbol name="7" type="line" alpha="1" clip_to_extent="1">
        <layer class="SimpleLine" pass="1" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="119,119,119,255"/>
            <Option name="line_width" type="QString" value="1.75"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
        <layer class="SimpleLine" pass="2" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="255,255,255,255"/>
            <Option name="line_width" type="QString" value="1.5"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
        <layer class="SimpleLine" pass="3" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="160,160,160,255"/>
            <Option name="line_width" type="QString" value="1.5"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
            <Option name="use_custom_dash" type="QString" value="1"/>
            <Option name="customdash" type="QString" value="1;1"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
      </symbol>
      <symbol name="8" type="line" alpha="1" clip_to_extent="1">
        <layer class="SimpleLine" pass="3" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="34,34,34,255"/>
            <Option name="line_width" type="QString" value="0.75"/>
            <Option name="capstyle" type="QString" value="round"/>
            <Option name="joinstyle" type="QString" value="round"/>
            <Option name="use_custom_dash" type="QString" value="1"/>
            <Option name="customdash" type="QString" value="0.01;1.8"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
        <layer class="SimpleLine" pass="4" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="255,255,255,255"/>
            <Option name="line_width" type="QString" value="0.55"/>
            <Option name="capstyle" type="QString" value="round"/>
            <Option name="joinstyle" type="QString" value="round"/>
            <Option name="use_custom_dash" type="QString" value="1"/>
            <Option name="customdash" type="QString" value="0.01;1.8"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
      </symbol>
      <symbol name="9" type="line" alpha="1" clip_to_extent="1">
        <layer class="SimpleLine" pass="0" enabled="1">
          <Option type="Map">
            <Option name="line_color" type="QString" value="238,51,119,90"/>
            <Option name="line_width" type="QString" value="3.8"/>
            <Option name="capstyle" type="QString" value="flat"/>
            <Option name="joinstyle" type="QString" value="round"/>
          </Option>
          <data_defined_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="offset">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale)"/>
                </Option>
              </Option>
            </Option>
          </data_defined_properties>
        </layer>
      </symbol>
    </symbols>
    <orderby>
      <orderByClause asc="0" nullsFirst="0">length_m</orderByClause>
    </orderby>
  </renderer-v2>
  <labeling type="rule-based">
    <rules key="{fad4889f-7e29-5a0a-8051-05d5051897e9}">
      <rule filter="rail = 'left' AND status IS NOT 'rejected' AND presence IS NOT 'replaced'" scalemaxdenom="2500" key="{44cde04e-c9ab-5752-bd2b-f8f4fce143f0}">
        <settings>
          <text-style fieldName="coalesce(steel_grade || if(grade_basis = 'unverified', '?', ''), 'unknown')" isExpression="1" fontSize="8.5" fontSizeUnit="Point" fontWeight="50" textColor="34,34,34,255" textOpacity="1" multilineHeight="1" multilineHeightUnit="Percentage">
            <text-buffer bufferDraw="1" bufferSize="0.7" bufferSizeUnits="MM" bufferColor="255,255,255,255" bufferOpacity="0.9" bufferJoinStyle="128"/>
          </text-style>
          <placement placement="2" placementFlags="2" dist="1.5" distUnits="MM" priority="5"/>
          <rendering drawLabels="1" obstacle="1" obstacleFactor="2"/>
          <dd_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="LabelDistance">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="1.8 + max(0, -(clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale))"/>
                </Option>
              </Option>
            </Option>
          </dd_properties>
        </settings>
      </rule>
      <rule filter="rail = 'right' AND status IS NOT 'rejected' AND presence IS NOT 'replaced'" scalemaxdenom="2500" key="{1713941f-cc93-5a51-b994-c63adb4822ab}">
        <settings>
          <text-style fieldName="coalesce(steel_grade || if(grade_basis = 'unverified', '?', ''), 'unknown')" isExpression="1" fontSize="8.5" fontSizeUnit="Point" fontWeight="50" textColor="34,34,34,255" textOpacity="1" multilineHeight="1" multilineHeightUnit="Percentage">
            <text-buffer bufferDraw="1" bufferSize="0.7" bufferSizeUnits="MM" bufferColor="255,255,255,255" bufferOpacity="0.9" bufferJoinStyle="128"/>
          </text-style>
          <placement placement="2" placementFlags="4" dist="1.5" distUnits="MM" priority="5"/>
          <rendering drawLabels="1" obstacle="1" obstacleFactor="2"/>
          <dd_properties>
            <Option type="Map">
              <Option name="type" type="QString" value="collection"/>
              <Option type="Map" name="properties">
                <Option type="Map" name="LabelDistance">
                  <Option name="active" type="bool" value="true"/>
                  <Option name="type" type="int" value="3"/>
                  <Option name="expression" type="QString" value="1.8 + max(0, (clamp(-8, coalesce(offset_m - if(rail = 'left', -0.75, 0.75), 0), 8) + if(rail = 'left', -0.75, 0.75)) * max(0, 1.3 - 1000 / @map_scale))"/>
                </Option>
              </Option>
            </Option>
          </dd_properties>
        </settings>
      </rule>
    </rules>
  </labeling>
</qgis>
